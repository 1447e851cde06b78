"""DHS (depth, height, signed angle): a depth map encoded as a 3-channel image."""

import math
from collections.abc import Iterator

from yonod_ros.encoding.arrays import Array, get_operations
from yonod_ros.encoding.depth_filters import compute_local_means

RANGE_SCALE_M = 8.0
HEIGHT_SPAN_M = 4.0  # centered on the camera
RELIEF_GAINS = (25.0, 10.0)  # at the fine and the coarse scale


def encode_dhs(depth: Array, rays: tuple[Array, Array], up: Array, angle_step: int = 1) -> Array:
    """Encode depth as the paper does.

    Args:
        depth: (B, H, W) meters along the optical axis, and 0 where invalid.
        rays: x/z and y/z of each pixel, which broadcast to (B, H, W).
        up: (B, 3) unit vectors against gravity, in the optical frame.
        angle_step: The number of rows between the points that give the signed angle.

    Returns:
        (B, H, W, 3) uint8. A value that cannot be computed is 255.
    """
    points, height, valid_mask = _unproject_depth(depth, rays, up)
    hole_mask = 1 - valid_mask  # adding it saturates a pixel, which is cheaper than a masked assignment
    angle, step = hole_mask + valid_mask, angle_step
    if depth.shape[1] > 2 * step:
        near_hole = hole_mask[:, : -2 * step] + hole_mask[:, step:-step] + hole_mask[:, 2 * step :]
        angle[:, step:-step] = _compute_signed_angle(points, height, step) / (2 * math.pi) + 0.5 + near_hole
    distance = depth * _compute_ray_lengths(rays) / RANGE_SCALE_M + hole_mask
    return get_operations(depth).merge_channels(distance, height / HEIGHT_SPAN_M + 0.5 + hole_mask, angle)


def encode_shaded_dhs(depth: Array, rays: tuple[Array, Array], up: Array, angle_step: int = 1) -> Array:
    """As `encode_dhs`, with a shading that replaces the angle and makes up half of the other two channels.

    The result resembles a photograph of an untextured scene, which suits a backbone pretrained on photographs.
    """
    # Most steps are in place, so that few planes pass through the CPU's cache.
    operations, (points, height, valid_mask) = get_operations(depth), _unproject_depth(depth, rays, up)
    shading = valid_mask * -3
    shading += 3.45  # 0.45 at valid pixels, and saturated in holes
    span = 2 * angle_step
    if depth.shape[1] > span:  # horizontal surfaces are brighter
        flatness = abs(_subtract_rows(height, span))
        flatness /= _compute_length(_subtract_rows(axis, span) for axis in points)
        flatness -= 1
        flatness *= valid_mask[:, span:]
        flatness *= valid_mask[:, :-span]
        flatness *= -0.2
        shading[:, angle_step:-angle_step] += flatness
    # So are points in front of their surroundings. Inverse depth is linear on a plane, so planes stay uniform.
    local_means = compute_local_means(valid_mask / (depth + 1e-12), valid_mask, len(RELIEF_GAINS))
    for gain, relief in zip(RELIEF_GAINS, local_means, strict=True):
        relief *= depth
        relief -= 1
        magnitude = abs(relief)
        magnitude += 1 / gain
        relief /= magnitude
        relief *= 0.25
        shading -= relief

    distance = _compute_ray_lengths(rays) * depth
    distance *= 1 / RANGE_SCALE_M
    distance += shading
    distance *= 0.5
    height *= 1.6 / HEIGHT_SPAN_M
    height += shading
    height += 0.6
    height *= 0.5
    return operations.merge_channels(distance, height, shading)


def _unproject_depth(depth: Array, rays: tuple[Array, Array], up: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """Return the points' x, y and z, their height above the camera, and a mask that is 1 at valid pixels."""
    up_x, up_y, up_z = (up[:, axis, None, None] for axis in range(3))
    height = rays[0] * up_x + (rays[1] * up_y + up_z)
    height *= depth
    return (depth * rays[0], depth * rays[1], depth), height, get_operations(depth).compute_valid_mask(depth)


def _subtract_rows(planes: Array, span: int) -> Array:
    return planes[:, span:] - planes[:, :-span]


def _compute_length(components: Iterator[Array]) -> Array:
    """Return the Euclidean norm of `components`, which are overwritten. It is never 0."""
    total = next(components)
    total *= total
    for component in components:
        component *= component
        total += component
    total += 1e-24
    return get_operations(total).sqrt(total)


def _compute_ray_lengths(rays: tuple[Array, Array]) -> Array:
    """Return range divided by depth, for each ray."""
    return get_operations(rays[0]).sqrt(rays[0] * rays[0] + (rays[1] * rays[1] + 1))


def _compute_signed_angle(points: tuple[Array, ...], height: Array, step: int) -> Array:
    """Return (B, H - 2 step, W) radians between up and the step down each column, negative where it reverses."""
    operations, deltas = get_operations(height), tuple(axis[:, step:] - axis[:, :-step] for axis in points)
    forward = tuple(delta[:, step:] for delta in deltas)
    backward = tuple(delta[:, :-step] for delta in deltas)
    rise = height[:, 2 * step :] - height[:, step:-step]
    cosine = (rise / (operations.sqrt(_compute_dot_product(forward, forward)) + 1e-12)).clip(-1, 1)
    return operations.copysign(operations.arccos(cosine), _compute_dot_product(forward, backward))


def _compute_dot_product(a: tuple[Array, ...], b: tuple[Array, ...]) -> Array:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
