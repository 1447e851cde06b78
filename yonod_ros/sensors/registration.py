"""Registers depth to another camera.

The result covers the target's image, on a grid no finer than the points can fill. A finer one would be mostly holes.
"""

import math

import cv2
import numpy as np

from yonod_ros.core.frame import convert_depth_to_meters
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, Size, compute_ray_grid
from yonod_ros.core.geometry.projection import Points, distort_rays, render_z_buffer
from yonod_ros.sensors.camera_model import CameraModel

DENSITY = 0.85  # cells per source pixel, along each axis
SUFFICIENT_WIDTH = 480  # finer sources are subsampled to about this, which is above the network's resolution
MIN_DEPTH_M = 0.05
_CLOSING_KERNEL = np.ones((3, 3), np.uint8)


def register_depth(
    depth: np.ndarray,
    source: CameraModel,
    target: CameraModel,
    target_from_source: np.ndarray,
    sufficient_width: int = SUFFICIENT_WIDTH,
) -> np.ndarray:
    """Return `depth` of the camera `source` as float32 meters along the axis of `target`.

    `target_from_source` is the (4, 4) transform between their optical frames. A finer source is subsampled so
    that the result is about `sufficient_width` wide.
    """
    assert source.intrinsics is not None and target.intrinsics is not None
    scale = DENSITY * source.intrinsics.fx / target.intrinsics.fx
    stride = max(1, int(scale * target.size[0] / sufficient_width))
    z = convert_depth_to_meters(depth[::stride, ::stride])
    z[z == 0] = np.nan
    ray_x, ray_y = (
        rays[::stride, ::stride] for rays in compute_ray_grid(source.intrinsics, source.size, source.distortion)
    )
    x, y, target_z = axes = [ray_x * a + (ray_y * b + c) for a, b, c, _ in target_from_source[:3].tolist()]
    for axis, offset in zip(
        axes, target_from_source[:3, 3].tolist(), strict=True
    ):  # in place, to stay within the cache
        axis *= z
        axis += offset
    with np.errstate(all="ignore"):
        return _render_depth(*_project_normalized(x, y, target_z, target), target.size, scale / stride)


def project_cloud(points: Points, target: CameraModel, target_from_source: np.ndarray) -> np.ndarray:
    """As `register_depth`, for unordered `points`. The grid's resolution follows the number of visible points."""
    with np.errstate(all="ignore"):
        x, y, z = (axis.astype(np.float32).ravel() for axis in points)
        if not np.array_equal(target_from_source, np.eye(4)):
            x, y, z = (x * a + y * b + z * c + offset for a, b, c, offset in target_from_source[:3].tolist())
        x, y, z = _project_normalized(x, y, z, target)
        visible_count = np.count_nonzero((x >= 0) & (x < 1) & (y >= 0) & (y < 1) & (z < np.inf))
        scale = DENSITY * math.sqrt(visible_count / math.prod(target.size))
        return _render_depth(x, y, z, target.size, min(scale, 2 * SUFFICIENT_WIDTH / target.size[0]))


def _project_normalized(x: np.ndarray, y: np.ndarray, z: np.ndarray, target: CameraModel) -> Points:
    """Overwrite `x` and `y` with image coordinates from 0 to 1, and `z` with infinity where a point is not visible."""
    intrinsics, (width, height) = target.intrinsics, target.size
    assert intrinsics is not None
    x /= z
    y /= z
    visible_mask = z > MIN_DEPTH_M
    if target.distortion:
        visible_mask &= x**2 + y**2 <= _compute_max_ray_radius_squared(intrinsics, target.size, target.distortion)
        x, y = distort_rays(x, y, target.distortion)
    for rays, focal, center, length in (
        (x, intrinsics.fx, intrinsics.cx, width),
        (y, intrinsics.fy, intrinsics.cy, height),
    ):
        rays *= focal / length
        rays += (center + 0.5) / length
    z[~visible_mask] = np.inf
    return x, y, z


def _compute_max_ray_radius_squared(intrinsics: Intrinsics, size: Size, distortion: DistortionModel) -> float:
    """Beyond the image's corners, a distortion polynomial folds back into the image."""
    ray_x, ray_y = compute_ray_grid(intrinsics.apply_scale(32 / size[0], 32 / size[1]), (32, 32), distortion)
    return 1.2 * float((ray_x**2 + ray_y**2).max())


def _render_depth(x: np.ndarray, y: np.ndarray, z: np.ndarray, size: Size, scale: float) -> np.ndarray:
    """Keep the nearest point of each cell. Gaps of one or two cells take the farthest of their neighbors."""
    width, height = (max(1, round(edge_length * min(scale, 1.0))) for edge_length in size)
    # Points outside the image are clamped to a border that is cropped, which is faster than filtering them.
    for position, length in ((x, width), (y, height)):
        position *= length
        position += 1
        cv2.patchNaNs(position, 0)
        np.clip(position, 0, length + 1, out=position)
    flat_indices = y.astype(np.int32)
    flat_indices *= width + 2
    flat_indices += x.astype(np.int32)
    z_buffer = render_z_buffer(flat_indices, z, (width + 2, height + 2))
    depth = convert_depth_to_meters(z_buffer[1:-1, 1:-1])
    return cv2.copyTo(cv2.morphologyEx(depth, cv2.MORPH_CLOSE, _CLOSING_KERNEL), (depth == 0).view(np.uint8), depth)
