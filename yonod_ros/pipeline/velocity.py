"""Estimates the velocities of tracked objects, relative to the fixed frame."""

import math
from collections import defaultdict, deque
from dataclasses import replace

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.labels import MOVING_LABELS, normalize_label
from yonod_ros.core.result import Detection

WINDOW_S, MIN_SPAN_S, MIN_SAMPLE_COUNT = 0.8, 0.25, 3
MAX_WINDOW_S = 2.5  # at a frame rate that leaves too few samples in WINDOW_S
# Furniture's box shifts with the view, so it must move steadily to count as moving.
MIN_FURNITURE_SPEED_M_S, MIN_FURNITURE_SIGNIFICANCE = 0.3, 8.0
MAX_SPEED_M_S = 8.0  # a faster step is a change of identity
MAX_CAMERA_SPEED_M_S, MAX_CAMERA_TURN_RAD_S = 2.5, 4.0  # a faster step is a jump of localization
MIN_PERIOD_S = 0.1  # that a step is divided by, since positions are noisy


class VelocityEstimator:
    """Fits a line to the recent centers of each track of one camera."""

    def __init__(self) -> None:
        self._samples: dict[str, deque[tuple[float, ...]]] = defaultdict(deque)  # stamp, x, y
        self._previous_stamp, self._previous_pose = -math.inf, np.eye(4)

    def add_velocities(self, frame: Frame, detections: list[Detection]) -> list[Detection]:
        """Return `detections` of `frame`, with a velocity for people, animals and anything else that moves."""
        if frame.pose is None or (stamp := frame.stamp) is None:
            return detections
        if self._has_jumped(frame.pose, stamp):
            self._samples.clear()
        self._previous_stamp, self._previous_pose = stamp, frame.pose
        for track_id, samples in list(self._samples.items()):
            while samples and not (
                0 < stamp - samples[0][0] <= (WINDOW_S if len(samples) >= MIN_SAMPLE_COUNT else MAX_WINDOW_S)
            ):
                samples.popleft()
            if not samples:
                del self._samples[track_id]
        return [
            replace(detection, velocity=velocity)
            if (velocity := self._estimate_velocity(detection, frame.pose, stamp))
            else detection
            for detection in detections
        ]

    def _has_jumped(self, pose: np.ndarray, stamp: float) -> bool:
        period = max(stamp - self._previous_stamp, MIN_PERIOD_S)
        angle = math.acos(np.clip((np.vdot(pose[:3, :3], self._previous_pose[:3, :3]) - 1) / 2, -1, 1))
        distance = math.dist(pose[:3, 3], self._previous_pose[:3, 3])
        return distance > MAX_CAMERA_SPEED_M_S * period or angle > MAX_CAMERA_TURN_RAD_S * period

    def _estimate_velocity(self, detection: Detection, pose: np.ndarray, stamp: float) -> Vector | None:
        if not (detection.id and detection.box_3d):
            return None
        samples, position = self._samples[detection.id], (pose[:2, :3] @ detection.box_3d.center + pose[:2, 3]).tolist()
        if samples and math.dist(samples[-1][1:], position) > MAX_SPEED_M_S * max(stamp - samples[-1][0], MIN_PERIOD_S):
            samples.clear()
        samples.append((stamp, *position))
        is_mobile = normalize_label(detection.label) in MOVING_LABELS
        if len(samples) < MIN_SAMPLE_COUNT or (span := stamp - samples[0][0]) < MIN_SPAN_S:
            return None
        if not is_mobile and (
            span < WINDOW_S / 2 or math.dist(samples[0][1:], position) < MIN_FURNITURE_SPEED_M_S * span
        ):
            return None
        centered = np.array(samples) - np.mean(samples, 0)
        times, positions = centered[:, 0], centered[:, 1:]
        x, y = (times @ positions / (times @ times)).tolist()
        error = np.linalg.norm(positions - times[:, None] * (x, y)) / math.sqrt((len(samples) - 2) * (times @ times))
        if not (is_mobile or math.hypot(x, y) > MIN_FURNITURE_SIGNIFICANCE * error):
            return None
        right, down, forward = ((x, y) @ pose[:2, :3]).tolist()
        return right, down, forward
