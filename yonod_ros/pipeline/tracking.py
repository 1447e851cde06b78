"""Gives an object the same id from frame to frame.

It uses position only, since appearance changes with the modality.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.geometry.assignment import assign_pairs
from yonod_ros.core.geometry.boxes_2d import compute_iou_matrix
from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.geometry.view import compute_roll_degrees
from yonod_ros.core.result import Detection
from yonod_ros.pipeline.global_motion import GlobalMotionEstimator
from yonod_ros.pipeline.pose_motion import predict_shifts
from yonod_ros.pipeline.roll import has_defined_roll

MARGIN = 0.02  # of the image, around both boxes, so that small ones overlap too
MIN_IOU = 0.25
MIN_RELABEL_IOU = 0.5
MAX_RELABEL_AGE_S = 0.25
MIN_WEAK_IOU, MAX_WEAK_AGE_S, WEAK_MATCH_WEIGHT = 0.45, 0.5, 0.4  # for a detection below the score threshold
FIXED_LABEL = "person"  # a person in front of a chair must not inherit its id
SMOOTHING_S = 0.3  # of an object's velocity, which also decays at this rate while it is undetected
MAX_FRAME_PERIOD_S = 10.0  # a longer gap is an outage, not a slow model
MAX_TRACKS = 300
MAX_POSE_DISAGREEMENT = 0.1  # of the image
FOLLOWED_ROLL_DEG = (2.0, 40.0)  # between two frames. Less is the noise of an estimate, and more is its correction


@dataclass
class _Track:
    id: str
    label: str
    modality: Modality
    last_stamp: float


class Tracker:
    """Matches boxes by IoU, after motion compensation. They are normalized by the image size, so that may change."""

    def __init__(self) -> None:
        self._id_counter = itertools.count(1)
        self.clear_tracks()

    @property
    def track_ids(self) -> set[str]:
        return {track.id for track in self._tracks}

    def clear_tracks(self) -> None:
        """Discard all tracks. No id is reused."""
        self._tracks: list[_Track] = []
        self._boxes, self._velocities = np.empty((0, 4)), np.empty((0, 2))
        self._image_velocity = np.zeros(2)
        self._motion = GlobalMotionEstimator()
        self._stamp = -math.inf
        self.period = math.inf  # between the last two frames, in seconds
        self._previous_frame: Frame | None = None  # without its color

    def assign_ids(
        self,
        frame: Frame,
        modality: Modality,
        detections: Sequence[Detection],
        timeout: float,
        strong_count: int | None = None,
    ) -> list[Detection]:
        """Return `detections` of `frame` with their ids.

        A track that is unmatched for `timeout` seconds is discarded. The detections after the first `strong_count` are
        weak: they can continue a track that no strong one continues, and otherwise get no id.
        """
        strong_count = len(detections) if strong_count is None else strong_count
        stamp = frame.stamp or 0.0
        if not 0 <= stamp - self._stamp <= max(timeout, MAX_FRAME_PERIOD_S):
            self.clear_tracks()
        elapsed, previous_stamp = min(max(stamp - self._stamp, 1e-3), MAX_FRAME_PERIOD_S), self._stamp
        self.period, self._stamp = stamp - self._stamp, stamp
        self._keep_tracks(
            [index for index, track in enumerate(self._tracks) if previous_stamp - track.last_stamp <= timeout]
        )
        shift = self._compensate_camera_motion(frame, modality, elapsed)
        self._boxes += np.tile(self._velocities * min(elapsed, SMOOTHING_S), 2)

        boxes = np.reshape([detection.box for detection in detections], (-1, 4)) / np.tile(frame.size, 2)
        track_indices, detection_indices = self._match_detections(
            boxes, detections, modality, previous_stamp, strong_count
        )
        residuals = _compute_displacement(self._boxes[track_indices], boxes[detection_indices])
        # Fewer tracks may all be moving.
        camera_residual = np.median(residuals, 0) if len(residuals) >= 3 else np.zeros(2)
        self._image_velocity = (shift + camera_residual) / elapsed
        gain = 1 - math.exp(-elapsed / SMOOTHING_S)
        velocities = self._velocities[track_indices] + gain * (residuals - camera_residual) / elapsed
        self._boxes += np.tile(camera_residual, 2)
        self._velocities *= 1 - gain
        self._boxes[track_indices], self._velocities[track_indices] = boxes[detection_indices], velocities

        track_by_detection = dict(zip(detection_indices.tolist(), track_indices.tolist(), strict=True))
        new_indices = [index for index in range(strong_count) if index not in track_by_detection]
        track_by_detection |= zip(new_indices, itertools.count(len(self._tracks)))
        self._tracks += [_Track(str(next(self._id_counter)), "", modality, stamp) for _ in new_indices]
        self._boxes = np.vstack([self._boxes, boxes[new_indices]])
        self._velocities = np.vstack([self._velocities, np.zeros((len(new_indices), 2))])
        tracked_detections = list(detections)
        for index, track_index in track_by_detection.items():
            track, detection = self._tracks[track_index], detections[index]
            track.label, track.modality, track.last_stamp = detection.label, modality, stamp
            tracked_detections[index] = dataclasses.replace(detection, id=track.id)
        return tracked_detections

    def _compensate_camera_motion(self, frame: Frame, modality: Modality, elapsed: float) -> np.ndarray:
        """Move the tracks as the camera has moved since the previous frame, and return the shift of the image."""
        previous, self._previous_frame = self._previous_frame, frame.select_images(Modality.DHS)
        shift = self._motion.estimate_shift(frame, modality)
        centers = np.vstack([(self._boxes[:, :2] + self._boxes[:, 2:]) / 2, (0.5, 0.5)])
        shifts = predict_shifts(previous, frame, centers) if previous else None
        # If the image contradicts the pose, localization has jumped. Otherwise it corrects the pose's error.
        if shifts is not None and (shift is None or math.dist(shift, shifts[-1]) < MAX_POSE_DISAGREEMENT):
            shift = shifts[-1] if shift is None else shift
            self._boxes += np.tile(shifts[:-1] - shifts[-1] + shift, 2)
            return shift
        self._follow_roll(previous.up if previous else None, frame)
        shift = self._image_velocity * min(elapsed, SMOOTHING_S) if shift is None else shift
        self._boxes += np.tile(shift, 2)
        return shift

    def _follow_roll(self, previous_up: Vector | None, frame: Frame) -> None:
        """Turn the tracks' centers about the center of the image, by the angle that the camera has rolled."""
        if not (previous_up and frame.up and has_defined_roll(previous_up) and has_defined_roll(frame.up)):
            return
        angle = math.remainder(compute_roll_degrees(frame.up) - compute_roll_degrees(previous_up), 360)
        if FOLLOWED_ROLL_DEG[0] <= abs(angle) <= FOLLOWED_ROLL_DEG[1]:
            cosine, sine = math.cos(math.radians(angle)), math.sin(math.radians(angle))
            centers = (self._boxes[:, :2] + self._boxes[:, 2:] - 1) / 2 * frame.size
            self._boxes += np.tile((centers @ [[cosine, sine], [-sine, cosine]] - centers) / frame.size, 2)

    def _keep_tracks(self, indices: list[int]) -> None:
        indices = sorted(indices, key=lambda index: -self._tracks[index].last_stamp)[:MAX_TRACKS]
        self._tracks = [self._tracks[index] for index in indices]
        self._boxes, self._velocities = self._boxes[indices], self._velocities[indices]

    def _match_detections(
        self,
        boxes: np.ndarray,
        detections: Sequence[Detection],
        modality: Modality,
        previous_stamp: float,
        strong_count: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the matched tracks, and of their detections."""
        if not (self._tracks and detections):
            return np.empty(0, int), np.empty(0, int)
        ious = compute_iou_matrix(self._boxes.clip(0, 1), boxes, MARGIN)
        track_labels = np.array([track.label for track in self._tracks])[:, None]
        detection_labels = np.array([detection.label for detection in detections])
        track_ages = previous_stamp - np.array([track.last_stamp for track in self._tracks])[:, None]
        # In depth, a dresser may be classified as a cabinet.
        has_switched = np.array([track.modality is not modality for track in self._tracks])[:, None]
        can_relabel = (
            (has_switched | (track_ages <= MAX_RELABEL_AGE_S))
            & (track_labels != FIXED_LABEL)
            & (detection_labels != FIXED_LABEL)
        )
        is_allowed = np.where(
            track_labels == detection_labels, ious >= MIN_IOU, can_relabel & (ious >= MIN_RELABEL_IOU)
        )
        scores = (
            is_allowed * ious * np.where(track_labels == detection_labels, 1, 0.6) * np.where(track_ages > 0, 0.6, 1)
        )
        is_allowed[:, strong_count:] &= (ious[:, strong_count:] >= MIN_WEAK_IOU) & (track_ages <= MAX_WEAK_AGE_S)
        scores[:, strong_count:] *= is_allowed[:, strong_count:] * WEAK_MATCH_WEIGHT
        return assign_pairs(scores)


def _compute_displacement(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return (N, 2) displacements that both edges agree on. One edge moves alone under occlusion or truncation."""
    first, second = (after - before)[:, :2], (after - before)[:, 2:]
    return np.clip(0, np.minimum(first, second), np.maximum(first, second))
