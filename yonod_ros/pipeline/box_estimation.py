"""Estimates upright 3D boxes from 2D boxes and depth. Arrays are (objects, ...), in the gravity-aligned frame."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.boxes_3d import TILT_STD
from yonod_ros.core.geometry.transforms import compute_gravity_alignment
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.result import Box3D, Detection
from yonod_ros.pipeline.point_segmentation import BOX_GRID_SIZE, ObjectPoints, measure_floor, segment_object_points
from yonod_ros.pipeline.size_priors import CLASS_SIZE_PRIORS, SizePrior

MIN_SAMPLE_COUNT = 16
TRIM_FRACTION = 0.02  # of the points at each end, because edges have outliers
MIN_EXTENT_M = 0.03
UNKNOWN_SIZE_PRIOR = SizePrior(np.nan, np.nan, np.nan, stands_on_floor=False)
DEFAULT_DEPTH_EXTENT_M = 1.5
MIN_PRIOR_FRACTION = 0.7  # of the prior, to which an extent grows even if it should be fully visible
BACKGROUND_WEIGHT = 0.2
BORDER_FRACTION = 0.015  # of the image width; a box that ends this near the border is truncated
MIN_TRUNCATION_COSINE = 0.6  # between a box axis and the direction out of the image
QUARTER_ROTATION = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])


def estimate_boxes_3d(
    frame: Frame,
    detections: Sequence[Detection],
    size_priors: Mapping[str, SizePrior] = CLASS_SIZE_PRIORS,
    instance_mask: np.ndarray | None = None,
    floor: float | None = None,
) -> list[Detection]:
    """Return `detections` with 3D boxes in the optical frame, except where depth is too sparse.

    Args:
        frame: A frame with depth and an up vector.
        detections: Detections in the pixels of `frame`.
        size_priors: Typical sizes, by normalized label.
        instance_mask: (H, W), with k on the pixels of `detections[k - 1]`, if those are known.
        floor: The floor's height relative to the camera. The default is what `frame` shows.
    """
    if not detections:
        return []
    assert frame.up is not None and frame.intrinsics is not None
    priors = np.array(
        [size_priors.get(normalize_label(detection.label), UNKNOWN_SIZE_PRIOR) for detection in detections], np.float32
    )
    boxes = np.array([detection.box for detection in detections], np.float32)
    gravity_from_optical = compute_gravity_alignment(frame.up)
    lengths, widths, heights, _ = priors.T
    depth_extents = np.nan_to_num(np.hypot(lengths, widths), nan=DEFAULT_DEPTH_EXTENT_M)
    floor = measure_floor(frame, gravity_from_optical).height if floor is None else floor
    object_points = segment_object_points(
        frame, gravity_from_optical, boxes, depth_extents, heights, instance_mask, floor
    )

    yaw, yaw_confidence = _estimate_yaws(object_points)
    cosine, sine = np.cos(yaw)[:, None], np.sin(yaw)[:, None]

    def rotate_to_box_axes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x * cosine + y * sine, y * cosine - x * sine

    low, high = _compute_extents(
        np.array([*rotate_to_box_axes(*object_points.points[:2]), object_points.points[2]]),
        object_points.foreground_mask,
    )
    outward = np.hstack(
        rotate_to_box_axes(*(gravity_from_optical[:2] @ _compute_truncation_directions(frame, boxes))[..., None])
    )
    full_low, full_high = complete_extents(low, high, priors, outward, floor)
    center, size = (full_low + full_high) / 2, np.maximum(full_high - full_low, MIN_EXTENT_M)
    inferred_size = np.maximum(size - (high - low), 0)
    standard_deviations = 0.02 + 0.003 * np.square(center).sum(1, keepdims=True) + 0.06 * size + 0.2 * inferred_size

    axes = np.zeros((len(boxes), 3, 3))  # their columns
    axes[:, :2, 0], axes[:, :2, 1], axes[:, 2, 2] = np.hstack([cosine, sine]), np.hstack([-sine, cosine]), 1
    boxes_3d = _create_boxes(gravity_from_optical.T @ axes, center, size, standard_deviations, yaw_confidence)
    optical_points = object_points.points.transpose(1, 2, 0) @ gravity_from_optical
    return [
        dataclasses.replace(detection, box_3d=box, points=points[mask])
        if np.count_nonzero(mask) >= MIN_SAMPLE_COUNT
        else detection
        for detection, box, points, mask in zip(
            detections, boxes_3d, optical_points, object_points.foreground_mask, strict=True
        )
    ]


def _create_boxes(
    axes: np.ndarray, center: np.ndarray, size: np.ndarray, standard_deviations: np.ndarray, yaw_confidence: np.ndarray
) -> list[Box3D]:
    """Return boxes whose x axis is the longer horizontal one."""
    centers = (axes @ center[..., None])[..., 0]
    is_wide = size[:, 1:2] > size[:, :1]
    axes = np.where(is_wide[..., None], axes @ QUARTER_ROTATION, axes)
    size, standard_deviations = (
        np.where(is_wide, values[:, [1, 0, 2]], values) for values in (size, standard_deviations)
    )
    yaw_std = np.radians(3 + 23 * (1 - yaw_confidence))  # up to that of any heading within a quarter turn
    standard_deviations = np.column_stack([standard_deviations, np.full((len(axes), 2), TILT_STD), yaw_std])
    return Box3D.from_arrays(centers, size, axes, standard_deviations)


def _compute_truncation_directions(frame: Frame, boxes: np.ndarray) -> np.ndarray:
    """Return (3, objects) in the optical frame: the outward direction at the border that truncates a box, or 0."""
    assert frame.intrinsics is not None
    (fx, _, cx, _), width = frame.intrinsics, frame.size[0]
    border_sign = (boxes[:, 2] > width * (1 - BORDER_FRACTION)).astype(int) - (boxes[:, 0] < width * BORDER_FRACTION)
    angle = np.arctan((np.where(border_sign > 0, width, 0) - cx) / fx)
    return border_sign * np.array([np.cos(angle), np.zeros_like(angle), -np.sin(angle)])


def _estimate_yaws(object_points: ObjectPoints) -> tuple[np.ndarray, np.ndarray]:
    """Return the yaw of the vertical faces, modulo a quarter turn, and their agreement on it, 0..1."""
    grid_size = BOX_GRID_SIZE + 2
    points = object_points.points.reshape(3, -1, grid_size, grid_size)
    (x, y, z) = points[:, :, :-2, 3:] - points[:, :, :-2, :-3]
    (down_x, down_y, down_z) = points[:, :, 2:, 1:-2] - points[:, :, :-2, 1:-2]
    # The normal, of which only the horizontal component is used.
    normal_x, normal_y, normal_z = y * down_z - z * down_y, z * down_x - x * down_z, x * down_y - y * down_x
    xx, yy = normal_x * normal_x, normal_y * normal_y
    scale = 1 / (xx + yy + 4 * normal_z * normal_z + np.float32(1e-20))
    double_x, double_y = (xx - yy) * scale, 2 * normal_x * normal_y * scale
    foreground_mask, is_valid = (
        mask[:, :-2, 3:] & mask[:, :-2, :-3] & mask[:, 2:, 1:-2] & mask[:, :-2, 1:-2]
        for mask in (
            object_points.foreground_mask.reshape(-1, grid_size, grid_size),
            object_points.is_valid.reshape(-1, grid_size, grid_size),
        )
    )
    # Furniture is usually aligned with its surroundings.
    weights = foreground_mask + np.float32(BACKGROUND_WEIGHT) * is_valid
    # Four times the angle, so that all four faces of a box vote alike.
    votes = (double_x * double_x - double_y * double_y, 2 * double_x * double_y, np.square((xx + yy) * scale))
    cosine, sine, total = ((vote * weights).sum((1, 2)) for vote in votes)
    return np.arctan2(sine, cosine) / 4, np.hypot(cosine, sine) / (total + 1)


def _compute_extents(coordinates: np.ndarray, foreground_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum coordinates of the foreground points, each (objects, 3)."""
    sorted_values = np.sort(np.where(foreground_mask, coordinates, np.float32(1e6)))
    counts, object_indices = foreground_mask.sum(1), np.arange(len(foreground_mask))
    trimmed = (counts * TRIM_FRACTION).astype(int)
    return sorted_values[:, object_indices, trimmed].T, sorted_values[
        :, object_indices, np.maximum(counts - 1 - trimmed, 0)
    ].T


def complete_extents(
    low: np.ndarray, high: np.ndarray, priors: np.ndarray, outward: np.ndarray, floor: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Grow the visible extents to the prior: out of the image or away from the camera, and down to the floor.

    Args:
        low, high: (N, 3) along each box's axes, from the camera.
        priors: (N, 4), each a `SizePrior`.
        outward: (N, 2), the direction out of the image along the horizontal axes, for a box that its border truncates.
        floor: Its height, if that is known.
    """
    extents, center = (high - low)[:, :2], ((low + high) / 2)[:, :2]
    is_truncated = np.abs(outward) > MIN_TRUNCATION_COSINE
    # How far each axis points away from the camera. An extent across the view is fully visible unless truncated.
    occluded_fraction = np.where(is_truncated, 1, np.abs(center) / np.maximum(np.hypot(*center.T), 1e-6)[:, None])
    lengths, widths, heights, stands_on_floor = priors.T
    prior_orders = np.array([(lengths, widths), (widths, lengths)]).swapaxes(1, 2)
    errors = np.where(extents > prior_orders, 1, 1 - 0.8 * occluded_fraction**2) * np.square(
        (extents - prior_orders) / prior_orders
    )
    expected = np.where((errors[0].sum(1) <= errors[1].sum(1))[:, None], *prior_orders)
    missing = np.nan_to_num(
        expected * (MIN_PRIOR_FRACTION + (1 - MIN_PRIOR_FRACTION) * occluded_fraction) - extents
    ).clip(min=0)
    growth_direction = np.where(
        is_truncated, outward > 0, np.where(low[:, :2] > 0, 1, np.where(high[:, :2] < 0, 0, 0.5))
    )
    low, high = low.copy(), high.copy()
    low[:, :2] -= missing * (1 - growth_direction)
    high[:, :2] += missing * growth_direction
    bottom = np.minimum(low[:, 2], high[:, 2] - heights) if floor is None else np.minimum(floor, high[:, 2])
    low[:, 2] = np.where((stands_on_floor > 0) & (high[:, 2] - bottom < 2.2 * heights), bottom, low[:, 2])
    return low, high
