"""Detects that localization has jumped between two frames of one camera."""

import math

import numpy as np

from yonod_ros.core.geometry.assignment import compute_distance_matrix
from yonod_ros.core.geometry.boxes_3d import CENTER, transform_boxes
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.mapping.observation import FrameObservation

MIN_JUMP_M = 0.3
MAX_JUMP_PERIOD_S = 1.0
CLOUD_STRIDE, MAX_POINT_ERROR_M = 13, 0.3


def detect_jump(previous: FrameObservation, current: FrameObservation) -> np.ndarray | None:
    """Return the (4, 4) jump of localization, if the tracked objects have moved in the map as the camera has."""
    previous_boxes = {item.track_id: item.box for item in previous.objects if item.track_id}
    pairs = [(previous_boxes[item.track_id], item.box) for item in current.objects if item.track_id in previous_boxes]
    if not pairs or abs(current.stamp - previous.stamp) > MAX_JUMP_PERIOD_S:
        return None
    before, after = np.swapaxes(pairs, 0, 1)
    if (displacement := np.median(np.linalg.norm((after - before)[:, :2], axis=1))) < MIN_JUMP_M:
        return None
    motion = current.map_from_optical @ np.linalg.inv(previous.map_from_optical)
    yaw = math.atan2(motion[1, 0] - motion[0, 1], motion[0, 0] + motion[1, 1])
    jump = np.eye(4)
    jump[:3, :3] = create_yaw_matrix(yaw)
    jump[:3, 3] = current.camera_position - jump[:3, :3] @ previous.camera_position
    # That includes the camera's real movement, which the objects show.
    residuals = (after - transform_boxes(before, jump))[:, CENTER]
    if np.median(np.linalg.norm(residuals[:, :2], axis=1)) > 0.7 * displacement:
        return None
    jump[:3, 3] += np.median(residuals, 0)
    # The box of a truncated object can move with the camera too, so the depth images must agree.
    points = previous.cloud[::CLOUD_STRIDE]
    unmoved_error, moved_error = (
        compute_distance_matrix(cloud, current.cloud).min(1, initial=MAX_POINT_ERROR_M).sum()
        for cloud in (points, points @ jump[:3, :3].T + jump[:3, 3])
    )
    return jump if moved_error < unmoved_error else None
