"""Follows the top of a table beyond its 2D box. In depth, a long table is often detected in parts."""

import cv2
import numpy as np

from yonod_ros.core.geometry.boxes_3d import SIZE

TABLE_LABELS = frozenset({"table", "desk", "dining_table", "coffee_table"})
TOP_TOLERANCE_M, TOP_SEARCH_DEPTH_M = 0.035, 0.25
MIN_TOP_FRACTION = 0.3  # of the detection's points
MIN_TOP_PIXEL_COUNT = 60
FIT_COUNT = 3


def find_table_top(points: np.ndarray, box: np.ndarray, cloud_image: np.ndarray) -> np.ndarray | None:
    """Return the (H, W) mask of the connected horizontal surface that most of `points` lie on, or None.

    Args:
        points: (N, 3) of the detected table, in the map's frame.
        box: (7,), its box.
        cloud_image: (H, W, 3) points of the whole image, with NaN where there is no depth.
    """
    height = np.median(points[points[:, 2] >= points[:, 2].max() - TOP_SEARCH_DEPTH_M, 2])
    is_top = np.abs(points[:, 2] - height) < TOP_TOLERANCE_M
    if is_top.mean() < MIN_TOP_FRACTION:
        return None
    offsets = cloud_image - points[is_top].mean(0)
    is_near = np.linalg.norm(offsets, axis=2) < box[SIZE][:2].min() / 2
    plane = np.zeros(3)  # the height offset is a * x + b * y + c, since the pose has a tilt error
    for _ in range(FIT_COUNT):
        is_level = np.abs(offsets[..., :2] @ plane[:2] + plane[2] - offsets[..., 2]) < TOP_TOLERANCE_M
        # Walls and chairs cross the plane in thin lines.
        is_level = cv2.morphologyEx(is_level.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
        _, components = cv2.connectedComponents(is_level, connectivity=4)
        counts = np.bincount(components[is_near], minlength=2)[1:]
        top_mask = components == 1 + counts.argmax()
        if not counts.any() or len(top_points := offsets[top_mask]) < MIN_TOP_PIXEL_COUNT:
            return None
        plane = np.linalg.lstsq(np.column_stack([top_points[:, :2], np.ones(len(top_points))]), top_points[:, 2])[0]
    return top_mask
