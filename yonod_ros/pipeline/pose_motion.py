"""Predicts how boxes move in the image, from the camera's poses."""

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.projection import project_points

DEFAULT_DEPTH_M, MIN_DEPTH_M = 2.5, 0.1


def predict_shifts(previous: Frame, frame: Frame, positions: np.ndarray) -> np.ndarray | None:
    """Return how the points at `positions` (N, 2) in `previous` shift in `frame`, or None without poses and depth.

    Positions and shifts are in image widths and heights. Lens distortion is neglected.
    """
    if previous.pose is None or frame.pose is None or previous.depth is None or previous.intrinsics is None:
        return None
    (fx, fy, cx, cy), (height, width) = previous.intrinsics, previous.depth.shape
    columns, rows = (positions.clip(0, 1) * (width - 1, height - 1)).astype(int).T
    depths = np.where((depths := previous.depth[rows, columns]) > 0, depths, DEFAULT_DEPTH_M)
    rays = np.column_stack([(positions * previous.size - (cx, cy)) / (fx, fy), np.ones(len(positions))])
    motion = np.linalg.solve(frame.pose, previous.pose)
    points = rays * depths[:, None] @ motion[:3, :3].T + motion[:3, 3]
    points[:, 2] = np.maximum(points[:, 2], MIN_DEPTH_M)
    return (np.transpose(project_points(points, previous.intrinsics)) / previous.size - positions).clip(-2, 2)
