"""One object of the map: the views in which it was seen, and the box that is fitted to them."""

import cmath
import itertools
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.boxes_3d import CENTER, QUARTER_TURN, SIZE, TILT_STD, YAW, transform_boxes
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.result import Box3D, Detection3D
from yonod_ros.mapping.observation import POINT_COUNT, ObjectObservation
from yonod_ros.pipeline.box_estimation import MIN_EXTENT_M, UNKNOWN_SIZE_PRIOR, complete_extents
from yonod_ros.pipeline.size_priors import CLASS_SIZE_PRIORS

MAX_VIEW_COUNT = 32
TRIMMED_POINT_COUNT = 2  # at each end of a view's extent, because edges have outliers
# The fraction of the views that may reach beyond a face, if none is truncated and if all are. A few views are wrong,
# but truncated ones must be united.
FACE_QUANTILES = (0.6, 0.07)
SWAP_RATIO = 1.15  # of the width to the length, before the heading turns by a quarter
RELABEL_RATIO = 1.3
DOUBTFUL_LABEL_WEIGHT, MAX_HEIGHT_RATIO = 0.3, 1.6
MAX_HIT_COUNT = 40  # so that old evidence can be outweighed
MIN_CONFIRMED_HIT_COUNT = 4
MIN_MISS_SPACING_M, MISS_POSITION_COUNT = 0.15, 8
CONFIRMED_HIT_FRACTIONS = (0.6, 0.4)  # of the frames that showed its position: to be confirmed, and to remain so
MAX_JUMP_AGE_S = 30.0
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


class ObjectView(NamedTuple):
    camera_position: np.ndarray
    points: np.ndarray  # (POINT_COUNT, 3)
    yaw_vote: complex  # at four times the yaw, so that all four sides vote alike
    is_truncated: bool = False


@dataclass(eq=False)
class MapObject:
    id: str
    label: str
    box: np.ndarray  # (7,)
    score: float = 0.0  # the running mean of its detections'
    views: list[ObjectView] = field(default_factory=list)
    evidence_by_label: dict[str, float] = field(default_factory=dict)
    hit_count: float = 0.0
    miss_count: float = 0.0  # frames in which it was in plain view, and not detected
    # Of the cameras, in the last of them.
    miss_positions: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=MISS_POSITION_COUNT))
    absent_count: int = 0  # consecutive frames that showed free space at its position
    is_confirmed: bool = False
    modalities: set[Modality] = field(default_factory=set)  # in which it has been detected
    neighbor_counts: Counter[str] = field(default_factory=Counter)  # by id: frames in which both were detected
    last_stamp: float = -math.inf  # of its last detection
    # (4, 4), if localization has jumped since it was last seen. It is probably at `box`, or else moved by this.
    pending_jump: np.ndarray | None = None
    follows_jumps: bool = False  # `box` has been moved by those jumps, and `pending_jump` moves it back

    @property
    def hit_fraction(self) -> float:
        return self.hit_count / max(self.hit_count + self.miss_count, 1)

    def add_observation(self, observation: ObjectObservation, camera_position: np.ndarray, modality: Modality) -> None:
        """Add a detection from a camera at `camera_position`. Call `fit_box` afterwards."""
        yaw_vote = cmath.rect(observation.yaw_weight, 4 * observation.box[YAW])
        self._add_view(ObjectView(camera_position, observation.points, yaw_vote, observation.is_truncated))
        if self.hit_count >= MAX_HIT_COUNT:
            factor = 1 - 1 / MAX_HIT_COUNT
            self.hit_count, self.miss_count = self.hit_count * factor, self.miss_count * factor
            self.evidence_by_label = {label: value * factor for label, value in self.evidence_by_label.items()}
        self.hit_count, self.absent_count = self.hit_count + 1, 0
        self.score += (observation.score - self.score) / self.hit_count
        self._add_evidence({observation.label: observation.score * _get_label_weight(observation)})
        self.modalities.add(modality)

    def add_miss(self, camera_position: np.ndarray) -> None:
        """Count a frame that showed the object's position from `camera_position`, but did not detect it."""
        is_too_near = math.dist(camera_position, self.box[CENTER]) < self.box[SIZE].max()
        is_repeated = any(math.dist(camera_position, other) < MIN_MISS_SPACING_M for other in self.miss_positions)
        if self.is_confirmed and (is_too_near or is_repeated):  # a robot that has stopped must not erase it
            return
        self.miss_count += 1
        self.miss_positions.append(camera_position)
        self._update_confirmation()

    def absorb_object(self, other: "MapObject") -> None:
        """Add the evidence of `other`, which is the same object. Call `fit_box` afterwards."""
        for view in other.views:
            self._add_view(view)
        self.hit_count += other.hit_count
        self.modalities |= other.modalities
        self._add_evidence(other.evidence_by_label)

    def add_jump(self, jump: np.ndarray, stamp: float) -> None:
        """Record the (4, 4) `jump` of localization at `stamp`.

        An object that was seen shortly before shares the pose error that the jump corrects or causes, so it moves too.
        """
        if self.pending_jump is None:
            self.pending_jump, self.follows_jumps = np.eye(4), abs(stamp - self.last_stamp) < MAX_JUMP_AGE_S
        if self.follows_jumps:
            self.apply_transform(jump)
            self.pending_jump = self.pending_jump @ np.linalg.inv(jump)
        else:
            self.pending_jump = jump @ self.pending_jump

    def apply_transform(self, transform: np.ndarray) -> None:
        """Move the object and its views by the (4, 4) `transform`."""
        rotation, translation = transform[:3, :3], transform[:3, 3]
        previous_yaw, self.box = self.box[YAW], transform_boxes(self.box[None], transform)[0].astype(float)
        turn = cmath.rect(1, 4 * (self.box[YAW] - previous_yaw))
        self.views = [
            ObjectView(
                rotation @ position + translation, points @ rotation.T + translation, yaw_vote * turn, is_truncated
            )
            for position, points, yaw_vote, is_truncated in self.views
        ]

    def seed_views(self, camera_positions: np.ndarray) -> None:
        """Replace the views by ones of the whole `box` from `camera_positions` (N, 3), as after loading a map."""
        corners = (_CORNERS * self.box[SIZE]) @ create_yaw_matrix(self.box[YAW]).T + self.box[CENTER]
        points, yaw_vote = np.resize(corners, (POINT_COUNT, 3)), cmath.rect(TILT_STD**-2, 4 * self.box[YAW])
        self.views = [ObjectView(position, points, yaw_vote) for position in camera_positions]

    def fit_box(self, floor_height: float | None) -> None:
        """Fit `box` to the views, and grow it to its class's usual size where they do not show it."""
        yaw = cmath.phase(sum(view.yaw_vote for view in self.views)) / 4
        yaw += QUARTER_TURN * round((self.box[YAW] - yaw) / QUARTER_TURN)
        axes, origin = create_yaw_matrix(yaw), np.mean([view.camera_position for view in self.views], 0)
        coordinates = np.sort((np.array([view.points for view in self.views]) - origin) @ axes, 1)
        rank = int(
            np.interp(np.mean([view.is_truncated for view in self.views]), (0, 1), FACE_QUANTILES) * len(self.views)
        )
        low = np.sort(coordinates[:, TRIMMED_POINT_COUNT], 0)[rank]
        high = np.sort(coordinates[:, -1 - TRIMMED_POINT_COUNT], 0)[-1 - rank]
        prior = np.array([CLASS_SIZE_PRIORS.get(normalize_label(self.label), UNKNOWN_SIZE_PRIOR)])
        floor = None if floor_height is None else floor_height - origin[2]
        [low], [high] = complete_extents(
            low[None], np.maximum(high, low + MIN_EXTENT_M)[None], prior, np.zeros((1, 2)), floor
        )
        size = np.maximum(high - low, MIN_EXTENT_M)
        if size[1] > SWAP_RATIO * size[0]:
            size, yaw = size[[1, 0, 2]], yaw + QUARTER_TURN
        self.box = np.array([*(axes @ (low + high) / 2 + origin), *size, math.remainder(yaw, math.tau)])

    def to_detection(self) -> Detection3D:
        """Return the object in the map's frame."""
        center, size = self.box[None, CENTER], self.box[None, SIZE]
        deviations = np.hstack([0.03 + 0.05 * size, np.full((1, 3), 2 * TILT_STD)])
        [box] = Box3D.from_arrays(center, size, create_yaw_matrix(self.box[YAW])[None], deviations)
        return Detection3D(self.label, self.score, self.id, box)

    def _add_view(self, view: ObjectView) -> None:
        """At the limit, the older of the two most similar views is removed, so that the views stay varied."""
        self.views.append(view)
        if len(self.views) > MAX_VIEW_COUNT:
            keys = np.array([(*position, *points[POINT_COUNT // 2]) for position, points, *_ in self.views])
            distances = np.linalg.norm(keys[:, None] - keys, axis=2) + np.tril(np.full((len(keys),) * 2, np.inf))
            del self.views[distances.argmin() // len(keys)]

    def _add_evidence(self, evidence_by_label: dict[str, float]) -> None:
        evidence = self.evidence_by_label
        for label, value in evidence_by_label.items():
            evidence[label] = evidence.get(label, 0.0) + value
        best_label = max(evidence, key=evidence.__getitem__)
        if evidence[best_label] > RELABEL_RATIO * evidence.get(self.label, 0.0):
            self.label = best_label
        self._update_confirmation()

    def _update_confirmation(self) -> None:
        min_fraction = CONFIRMED_HIT_FRACTIONS[self.is_confirmed]
        self.is_confirmed = self.hit_count >= MIN_CONFIRMED_HIT_COUNT and self.hit_fraction >= min_fraction


def _get_label_weight(observation: ObjectObservation) -> float:
    """Return less than 1 if only a part of the object was seen, or if its height does not fit its class."""
    prior = CLASS_SIZE_PRIORS.get(normalize_label(observation.label), UNKNOWN_SIZE_PRIOR)
    height_ratio = observation.box[SIZE][2] / prior.height if prior.stands_on_floor else 1
    is_plausible = 1 / MAX_HEIGHT_RATIO < height_ratio < MAX_HEIGHT_RATIO
    return 1 if is_plausible and not observation.is_truncated else DOUBTFUL_LABEL_WEIGHT
