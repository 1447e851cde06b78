"""Notices depth in the wrong units from what it implies about the scene."""

import math
import statistics
from collections import deque
from collections.abc import Sequence

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import undistort_points
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.result import Detection
from yonod_ros.pipeline.size_priors import CLASS_SIZE_PRIORS
from yonod_ros.sensors.plausibility import DEPTH_UNITS_ADVICE
from yonod_ros.sensors.status import subsample_image

CHECK_PERIOD_S = 0.5
NEAR_PERCENTILE, MAX_NEAR_DEPTH_M = 5, 7.0
MIN_SCORE = 0.4
RATIO_COUNT = 20
PLAUSIBLE_SIZE_RATIOS = (0.2, 2.6)  # to a class's typical size; an occluded object is smaller
FEW_OBJECTS_MARGIN = 1.45  # one or two objects may have the wrong label


class ScaleMonitor:
    """One for each camera."""

    def __init__(self) -> None:
        self._size_ratios: deque[float] = deque(maxlen=RATIO_COUNT)
        self._checked_at = -math.inf

    def check_scale(self, frame: Frame, detections: Sequence[Detection]) -> str | None:
        """Return a warning if the depth of `frame` is implausible for its `detections`, or for a room.

        A stream is checked twice a second, by its recent detections. A frame without a stamp is checked alone.
        """
        if frame.depth is None or (frame.stamp is not None and 0 <= frame.stamp - self._checked_at < CHECK_PERIOD_S):
            return None
        if frame.stamp is None:
            self._size_ratios.clear()
        else:
            self._checked_at = frame.stamp
        self._size_ratios.extend(filter(None, (_measure_size_ratio(frame, detection) for detection in detections)))
        if self._size_ratios:
            ratio = statistics.median(self._size_ratios)
            margin = 1 if len(self._size_ratios) > 2 else FEW_OBJECTS_MARGIN
            if PLAUSIBLE_SIZE_RATIOS[0] / margin <= ratio <= PLAUSIBLE_SIZE_RATIOS[1] * margin:
                return None
            return f"objects are {ratio:.2f} times their usual size. {DEPTH_UNITS_ADVICE}"
        samples = subsample_image(frame.depth)
        if samples.any() and (near := np.percentile(samples[samples > 0], NEAR_PERCENTILE)) > MAX_NEAR_DEPTH_M:
            return f"almost nothing is nearer than {near:.1f} m. {DEPTH_UNITS_ADVICE}"
        return None


def _measure_size_ratio(frame: Frame, detection: Detection) -> float | None:
    """Return the longer edge of the 2D box in meters, divided by the longest edge that is typical of its class."""
    assert frame.depth is not None and frame.intrinsics is not None
    if detection.score < MIN_SCORE or (prior := CLASS_SIZE_PRIORS.get(normalize_label(detection.label))) is None:
        return None
    corners = np.reshape(detection.box, (2, 2))
    center_points = corners[0] + np.linspace(0.3, 0.7, 5)[:, None] * (corners[1] - corners[0])
    columns, rows = (center_points / frame.size * frame.depth.shape[::-1]).astype(int).T
    if not (samples := frame.depth[np.ix_(rows, columns)]).any():
        return None
    rays = undistort_points(corners[:, 0], corners[:, 1], frame.intrinsics, frame.distortion)
    return float(np.median(samples[samples > 0]) * np.ptp(rays, 1).max() / max(prior.length, prior.height))
