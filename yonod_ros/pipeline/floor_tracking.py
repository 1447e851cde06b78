"""Remembers the floor, so that 3D boxes stand on it also in frames that do not show it."""

import math
import statistics
from collections import deque

from yonod_ros.core.frame import Frame
from yonod_ros.pipeline.point_segmentation import FloorMeasurement

SAMPLE_COUNT = 31
MAX_AGE_S = 2.0  # without a pose, since the camera's height may change
TABLE_HEIGHTS_M = (0.2, 1.3)  # of a level surface above the known floor, which does not replace it


class FloorTracker:
    """One for each camera."""

    def __init__(self) -> None:
        self._heights: deque[float] = deque(maxlen=SAMPLE_COUNT)  # in the fixed frame, or else from the camera
        self._stamp, self._has_pose = -math.inf, False

    def update_floor(self, frame: Frame, measurement: FloorMeasurement) -> float | None:
        """Return the floor's height relative to the camera of `frame`, from `measurement` or else from earlier ones."""
        if frame.stamp is None:
            return measurement.height
        has_pose, camera_z = frame.pose is not None, 0.0 if frame.pose is None else float(frame.pose[2, 3])
        is_current = has_pose == self._has_pose and (has_pose or 0 <= frame.stamp - self._stamp <= MAX_AGE_S)
        known_height = statistics.median(self._heights) - camera_z if self._heights and is_current else math.inf
        if known_height >= measurement.max_height:
            self._heights.clear()
        elif measurement.height is None or TABLE_HEIGHTS_M[0] < measurement.height - known_height < TABLE_HEIGHTS_M[1]:
            return known_height
        if measurement.height is not None:
            self._heights.append(measurement.height + camera_z)
            self._stamp, self._has_pose = frame.stamp, has_pose
        return measurement.height
