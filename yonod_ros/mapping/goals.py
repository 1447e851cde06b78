"""Finds a pose on free floor from which a robot faces an object."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yonod_ros.core.geometry.boxes_3d import CENTER, SIZE, rotate_to_anchor_axes
from yonod_ros.mapping.floor_grid import FloorGrid
from yonod_ros.mapping.map_object import MapObject

STANDOFFS_M = (0.6, 0.8, 1.0, 1.3, 1.6)  # from the object's box to the robot's center, in order of preference
DIRECTION_COUNT = 36
ROBOT_RADIUS_M = 0.3
MIN_FREE_CELL_COUNT = 6  # of the 29 under the robot, that must have been seen
MAX_VIEW_ANGLE_DEG = 45  # from a direction in which the object was seen, so that no wall is between them
MAX_OBSTACLE_BOTTOM_M = 1.2  # above the floor; the robot passes under a higher box


class Goal(NamedTuple):
    x: float
    y: float
    yaw: float


def find_goal(
    target: MapObject,
    objects: Sequence[MapObject],
    floor_grid: FloorGrid,
    floor_height: float,
    robot_position: np.ndarray,
) -> Goal | None:
    """Return the pose near `target` that is closest to `robot_position` (x, y), or None if none is free.

    A pose on floor that has been seen is preferred. Otherwise it lies on a line of sight from an earlier camera
    position, and clear of the other `objects` and of the obstacles in `floor_grid`.
    """
    center = target.box[:2]
    view_offsets = np.array([view.camera_position[:2] - center for view in target.views])
    view_angles = np.arctan2(view_offsets[:, 1], view_offsets[:, 0])
    angles = np.linspace(-math.pi, math.pi, DIRECTION_COUNT, endpoint=False)
    angles = angles[np.cos(angles[:, None] - view_angles).max(1) >= math.cos(math.radians(MAX_VIEW_ANGLE_DEG))]
    boxes = np.array([map_object.box for map_object in (target, *objects)])
    boxes = boxes[boxes[:, 2] - boxes[:, 5] / 2 < floor_height + MAX_OBSTACLE_BOTTOM_M]
    for candidate_angles, min_free_count in ((angles, MIN_FREE_CELL_COUNT), (view_angles, 0)):
        directions = np.stack([np.cos(candidate_angles), np.sin(candidate_angles), 0 * candidate_angles], 1)
        edge_distances = (
            target.box[SIZE][:2] / 2 / (np.abs(rotate_to_anchor_axes(target.box, directions))[:, :2] + 1e-9)
        ).min(1)
        for standoff in STANDOFFS_M:
            positions = center + directions[:, :2] * (edge_distances[:, None] + standoff)
            for position in sorted(positions, key=lambda position: math.dist(position, robot_position)):
                free_count, occupied_count = floor_grid.count_cells(position, ROBOT_RADIUS_M)
                if free_count >= min_free_count and not occupied_count and _is_clear_of_boxes(position, boxes):
                    x, y = position.tolist()
                    return Goal(x, y, math.atan2(center[1] - y, center[0] - x))
    return None


def _is_clear_of_boxes(position: np.ndarray, boxes: np.ndarray) -> bool:
    offsets = np.abs(rotate_to_anchor_axes(boxes, np.append(position, 0) - boxes[:, CENTER])) - boxes[:, SIZE] / 2
    return bool((np.linalg.norm(offsets[:, :2].clip(0), axis=1) > ROBOT_RADIUS_M).all())
