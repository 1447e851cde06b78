"""What one frame contributes to the map, in the map's frame."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.geometry.camera import compute_ray_grid
from yonod_ros.core.labels import MOVING_LABELS, normalize_label
from yonod_ros.core.result import Box3D, Result
from yonod_ros.mapping.table_tops import TABLE_LABELS, find_table_top

POINT_COUNT = 96  # of each object in each view
CLOUD_EDGE_LENGTH = 64
BORDER_FRACTION = 0.025  # of the image; a box that ends this near the border is truncated
MAX_OBJECT_RANGE_M = 8.0  # beyond it, depth is too noisy


class ObjectObservation(NamedTuple):
    label: str
    score: float
    track_id: str
    box: np.ndarray  # (7,), as in `core.geometry.boxes_3d`
    yaw_weight: float
    points: np.ndarray  # (POINT_COUNT, 3), on its visible surface
    is_truncated: bool = False  # by the image's border


@dataclass(frozen=True)
class FrameObservation:
    stamp: float
    modality: Modality
    map_from_optical: np.ndarray  # (4, 4)
    objects: list[ObjectObservation]
    cloud: np.ndarray  # (N, 3), a coarse sample of the depth image
    ray_limits: np.ndarray  # (2, 2): the lowest and the highest x/z and y/z in the image
    floor_height: float | None

    @property
    def camera_position(self) -> np.ndarray:
        return self.map_from_optical[:3, 3]


def create_observation(frame: Frame, result: Result) -> FrameObservation:
    """Return the observation of `frame`, which has depth and a pose, and of its `result`, which has 3D boxes."""
    assert frame.depth is not None and frame.intrinsics is not None and frame.pose is not None
    rotation, position = frame.pose[:3, :3], frame.pose[:3, 3]
    width, height = (max(1, round(length * CLOUD_EDGE_LENGTH / max(frame.size))) for length in frame.size)
    intrinsics = frame.intrinsics.apply_scale(width / frame.size[0], height / frame.size[1])
    ray_x, ray_y = compute_ray_grid(intrinsics, (width, height), frame.distortion)
    depth = cv2.resize(frame.depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    depth = np.where(depth > 0, depth, np.nan)
    cloud_image = np.stack([ray_x * depth, ray_y * depth, depth], -1) @ rotation.T + position
    objects, depth_bounds = [], _compute_bounds(depth > 0)  # registered depth does not reach the image's border
    for detection in result.detections:
        box, points, label = detection.box_3d, detection.points, normalize_label(detection.label)
        if box is None or points is None or label in MOVING_LABELS or math.hypot(*box.center) > MAX_OBJECT_RANGE_M:
            continue
        points, row = _resample_points(points) @ rotation.T + position, convert_to_row(box.apply_transform(frame.pose))
        image_box = np.divide(detection.box, frame.size * 2)
        if label in TABLE_LABELS and (top_mask := find_table_top(points, row, cloud_image)) is not None:
            points = _resample_points(cloud_image[top_mask])
            image_box = _compute_bounds(top_mask)
        is_truncated = bool(((image_box - depth_bounds) * (1, 1, -1, -1)).min() < BORDER_FRACTION)
        yaw_weight = box.standard_deviations[5] ** -2
        objects.append(
            ObjectObservation(detection.label, detection.score, detection.id, row, yaw_weight, points, is_truncated)
        )
    cloud = cloud_image[depth > 0]
    ray_limits = np.array([(ray_x.min(), ray_y.min()), (ray_x.max(), ray_y.max())])
    floor_height = None if result.camera_height is None else float(position[2]) - result.camera_height
    return FrameObservation(frame.stamp or 0.0, result.modality, frame.pose, objects, cloud, ray_limits, floor_height)


def convert_to_row(box: Box3D) -> np.ndarray:
    """Return `box`, which is in a frame whose z is up, as a row of seven."""
    return np.array([*box.center, *box.size, math.atan2(box.rotation[1][0], box.rotation[0][0])])


def _compute_bounds(mask: np.ndarray) -> np.ndarray:
    """Return x1, y1, x2, y2 of the true pixels of `mask` (H, W), as fractions of the image."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.divide((x, y, x + width, y + height), mask.shape[::-1] * 2)


def _resample_points(points: np.ndarray) -> np.ndarray:
    return points[np.arange(POINT_COUNT) * (len(points) - 1) // (POINT_COUNT - 1)]
