"""View synthesis: a hand-held view, rendered again from the height of a small robot's camera."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame
from yonod_ros.core.geometry.camera import Intrinsics, Size, compute_ray_grid
from yonod_ros.core.geometry.projection import project_points
from yonod_ros.encoding.letterbox import PADDING_VALUE
from yonod_ros.training.augmentation.sample import (
    FLOOR_TOLERANCE_M,
    AugmentationSample,
    compute_height_per_depth,
    estimate_camera_height,
)

HEIGHT_RANGE_M = (0.2, 0.7)
PITCH_ERROR_MEAN_DEG, PITCH_ERROR_STD_DEG = -3.0, 4.0
MIN_DEPTH_M = 0.2
DEPTH_DISCONTINUITY_RATIO = 0.06  # a larger relative difference in depth separates two surfaces
MIN_VISIBLE_FRACTION = 0.15  # of an object's pixels
EMPTY_KEY = 1e18
NEIGHBORHOOD_KERNEL = np.ones((3, 3), np.uint8)


def synthesize_random_low_view(sample: AugmentationSample, rng: Generator) -> AugmentationSample:
    """Return `sample` from a random height in `HEIGHT_RANGE_M`, or unchanged if it cannot be synthesized."""
    height_m, pitch_error_deg = rng.uniform(*HEIGHT_RANGE_M), rng.normal(PITCH_ERROR_MEAN_DEG, PITCH_ERROR_STD_DEG)
    return synthesize_view_at_height(sample, height_m, pitch_error_deg) or sample


def synthesize_view_at_height(
    sample: AugmentationSample, height_m: float, pitch_error_deg: float = 0.0
) -> AugmentationSample | None:
    """Render `sample` from `height_m` above the floor, pitched to its median point plus `pitch_error_deg`.

    Returns:
        None if no floor is visible, or if the sample has no instance mask, from which the new boxes are derived.
    """
    frame, source_height_m = sample.frame, estimate_camera_height(sample.frame)
    if source_height_m is None or sample.instance_mask is None or frame.depth is None or frame.intrinsics is None:
        return None
    depth, up = frame.depth, np.array(frame.up or HORIZONTAL_CAMERA_UP, np.float32)
    ray_x, ray_y = compute_ray_grid(frame.intrinsics, frame.size)
    valid_indices = np.flatnonzero((depth > 0) & ~_find_flying_pixels(depth))
    if not len(valid_indices):
        return None
    points = np.stack([(depth * ray).ravel()[valid_indices] for ray in (ray_x, ray_y, 1)])
    points += (source_height_m - height_m) * up[:, None]

    median_point = np.median(points[:, ::16], 1)
    elevation = math.asin(up @ median_point / np.linalg.norm(median_point))
    pitch = elevation + math.radians(pitch_error_deg) - math.asin(up[2])
    axis = np.cross(up, (0, 0, 1))
    rotation = cv2.Rodrigues(axis * pitch / max(float(np.linalg.norm(axis)), 1e-6))[0].astype(np.float32)
    new_depth, source_indices = _render_points(rotation @ points, valid_indices, frame.intrinsics, frame.size)

    def warp_image(image: np.ndarray, fill_value: int = 0) -> np.ndarray:
        pixels = image.reshape(depth.size, *image.shape[2:])
        return np.concatenate([pixels, np.full_like(pixels[:1], fill_value)]).take(source_indices, 0)

    rgb = None if frame.rgb is None else warp_image(frame.rgb, PADDING_VALUE)
    new_frame = Frame(rgb, new_depth, frame.intrinsics, (rotation @ up).tolist())
    _inpaint_floor(new_frame, height_m)
    warped = sample.warp_annotations(warp_image, new_frame, sample.boxes)
    is_visible = warped.compute_instance_areas() > MIN_VISIBLE_FRACTION * sample.compute_instance_areas()
    return warped.fit_boxes_to_instances(sample.visible_mask & is_visible)


def _find_flying_pixels(depth: np.ndarray) -> np.ndarray:
    """Return (H, W) bool: the pixels that lie between a nearer and a farther surface."""
    gap_to_nearest = depth - cv2.erode(depth, NEIGHBORHOOD_KERNEL)
    gap_to_farthest = cv2.dilate(depth, NEIGHBORHOOD_KERNEL) - depth
    return np.minimum(gap_to_nearest, gap_to_farthest) > DEPTH_DISCONTINUITY_RATIO * depth


def _render_points(
    points: np.ndarray, point_indices: np.ndarray, intrinsics: Intrinsics, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Z-buffer `points`, (3, N) in the optical frame, into an image of `size`.

    Returns:
        (H, W) depth in meters, and (H, W) entries of `point_indices`. An empty pixel has 0 and H * W.
    """
    width, height = size
    pixel_count = width * height
    z = np.maximum(points[2], MIN_DEPTH_M)
    columns, rows = np.rint(project_points(np.stack([points[0], points[1], z]).T, intrinsics))
    visible_mask = (z > MIN_DEPTH_M) & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    flat_indices = rows[visible_mask].astype(int) * width + columns[visible_mask].astype(int)
    # A key holds both the depth in millimeters and the point's index, so the minimum key identifies the nearest point.
    # That needs float64, which `render_z_buffer` does not offer.
    point_keys = np.rint(z[visible_mask] * 1000).astype(np.float64) * pixel_count + point_indices[visible_mask]
    keys = np.full(pixel_count, EMPTY_KEY)
    np.minimum.at(keys, flat_indices, point_keys)
    key_image = keys.reshape(height, width)
    # Fill the cracks between the points of one surface, through which farther points show.
    filled_keys = cv2.morphologyEx(key_image, cv2.MORPH_OPEN, NEIGHBORHOOD_KERNEL)
    key_image = np.where(key_image > filled_keys * (1 + DEPTH_DISCONTINUITY_RATIO), filled_keys, key_image)
    depth_mm, source_indices = np.divmod(np.where(key_image < EMPTY_KEY, key_image, 0).astype(np.int64), pixel_count)
    return (depth_mm / 1000).astype(np.float32), np.where(depth_mm > 0, source_indices, pixel_count)


def _inpaint_floor(frame: Frame, height_m: float) -> None:
    """Fill holes of `frame` in place. A low camera covers floor that was outside the source view or under tables."""
    assert frame.depth is not None
    height_per_depth = compute_height_per_depth(frame)
    floor_depth = height_m / np.maximum(-height_per_depth, 1e-6)
    fill_mask = (frame.depth == 0) & (floor_depth < np.quantile(frame.depth[::4, ::4], 0.8))
    floor_mask = (frame.depth > 0) & (frame.depth * height_per_depth < FLOOR_TOLERANCE_M - height_m)
    frame.depth[fill_mask] = floor_depth[fill_mask]
    if frame.rgb is not None and floor_mask.any():
        frame.rgb[fill_mask] = np.median(frame.rgb[floor_mask][::8], 0)
