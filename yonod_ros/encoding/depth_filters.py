"""Filters for depth that has holes. Depth is (B, H, W) float32 meters, and 0 where invalid."""

from collections.abc import Callable

from yonod_ros.core.geometry.camera import Size
from yonod_ros.encoding.arrays import Array, get_operations


def resize_depth(depth: Array, size: Size) -> Array:
    """Resize `depth` to `size` bilinearly over valid pixels only, so that a hole never reduces its neighbors' depth."""
    if tuple(depth.shape[1:]) == size[::-1]:
        return depth
    operations = get_operations(depth)
    return _average_valid_pixels(operations.resize_planes, depth, operations.compute_valid_mask(depth), *size[::-1])


def fill_holes(depth: Array, level_count: int) -> Array:
    """Fill the holes of `depth` from an image pyramid, up to about 2**`level_count` pixels from their edges.

    Valid pixels are unchanged.
    """
    operations = get_operations(depth)
    if level_count == 0 or not operations.can_have_holes(depth):
        return depth
    valid_mask = operations.compute_valid_mask(depth)
    coarse = fill_holes(_average_valid_pixels(operations.compute_block_means, depth, valid_mask, 2), level_count - 1)
    estimate = _average_valid_pixels(
        operations.resize_planes, coarse, operations.compute_valid_mask(coarse), *depth.shape[1:]
    )
    estimate *= 1 - valid_mask
    estimate += depth
    return estimate


def compute_local_means(values: Array, valid_mask: Array, scale_count: int) -> list[Array]:
    """Average `values` (B, H, W) where `valid_mask` is 1, over squares about 12 pixels wide, then 48, and so on.

    Returns:
        `scale_count` arrays of shape (B, H, W), from the finest scale to the coarsest.
    """
    operations, means, (height, width) = get_operations(values), [], values.shape[1:]
    for scale in range(1, scale_count + 1):
        values, valid_mask = operations.compute_block_means(values, 4), operations.compute_block_means(valid_mask, 4)
        mean = _average_valid_pixels(operations.apply_box_filter, values, valid_mask)
        # Upsample by a factor and then crop, because the last block may extend past the image.
        mean = operations.resize_planes(mean, *(length * 4**scale for length in mean.shape[1:]))
        means.append(mean[:, :height, :width])
    return means


def _average_valid_pixels(
    linear_filter: Callable[..., Array], values: Array, valid_mask: Array, *arguments: int
) -> Array:
    """Normalized convolution. `values` must be 0 where `valid_mask` is."""
    totals, weights = linear_filter(values, *arguments), linear_filter(valid_mask, *arguments)
    weights += 1e-12
    totals /= weights
    return totals
