"""The map that all of a node's cameras update."""

import copy
import itertools
import logging
import math
import statistics
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.geometry.boxes_3d import CENTER
from yonod_ros.core.labels import COCO_SYNONYMS, normalize_label
from yonod_ros.core.result import Result
from yonod_ros.mapping.association import get_candidate_box, is_same_object, list_distinct_pairs, match_observations
from yonod_ros.mapping.floor_grid import FloorGrid
from yonod_ros.mapping.goals import Goal, find_goal
from yonod_ros.mapping.jumps import MAX_JUMP_PERIOD_S, detect_jump
from yonod_ros.mapping.map_object import MapObject
from yonod_ros.mapping.observation import MAX_OBJECT_RANGE_M, FrameObservation, create_observation
from yonod_ros.mapping.visibility import Visibility, check_visibility, select_boxes_in_view

logger = logging.getLogger(__name__)

MAX_OBJECT_COUNT = 10_000
UPDATE_PERIOD_S = 0.199  # for each camera; consecutive frames would add little evidence
MAX_CHECKED_OBJECT_COUNT = 8  # of the undetected ones, in each update
MIN_ABSENT_COUNT = 4
MIN_HIT_FRACTION = 0.12
SETTLED_VIEW_COUNT, SETTLED_FIT_PERIOD = 8, 4  # an object with this many views is fitted in every so many updates
FLOOR_SAMPLE_COUNT = 51


@dataclass
class _CameraState:
    observation: FrameObservation | None = None  # the last one
    update_count: int = 0
    object_by_track: dict[str, MapObject] = field(default_factory=dict)


class ObjectMap:
    """The objects in the TF frame `frame_id`, whose z is up. It is not thread-safe.

    Args:
        objects: Those of a saved map.
        next_id: The lowest number that no object has had as its id.
    """

    def __init__(self, frame_id: str, objects: Iterable[MapObject] = (), next_id: int = 1) -> None:
        self.frame_id, self.next_id = frame_id, next_id
        self.revision = 0  # increases whenever the confirmed objects may have changed
        self.clear_objects()
        self._objects = list(objects)
        self._rebuild_index()

    def clear_objects(self) -> None:
        """Discard everything. No id is reused."""
        self._objects = []
        self._cameras: defaultdict[str, _CameraState] = defaultdict(_CameraState)
        self._floor_grid, self._floor_heights = FloorGrid(), deque[float](maxlen=FLOOR_SAMPLE_COUNT)
        self._robot_position: np.ndarray | None = None
        self._is_full, self._jump_stamp = False, -math.inf
        self._rebuild_index()
        self.revision += 1

    @property
    def floor_height(self) -> float | None:
        return statistics.median(self._floor_heights) if self._floor_heights else None

    def list_confirmed_objects(self) -> list[MapObject]:
        return [map_object for map_object in self._objects if map_object.is_confirmed]

    def create_snapshot(self) -> "ObjectMap":
        """Return a map of copies of the confirmed objects, which another thread can read while this one changes."""
        objects = list(map(copy.copy, self.list_confirmed_objects()))
        for map_object in objects:
            map_object.views, map_object.modalities = map_object.views.copy(), map_object.modalities.copy()
        snapshot = ObjectMap(self.frame_id, objects, self.next_id)
        snapshot.revision = self.revision
        return snapshot

    def add_frame(self, camera_name: str, frame: Frame, result: Result) -> None:
        """Update the map with `result`, which has the 3D boxes of `frame`, if that has depth and a pose."""
        previous = self._cameras[camera_name].observation
        if frame.depth is None or frame.pose is None or result.modality is Modality.NONE:
            return
        if previous is None or not 0 <= (frame.stamp or 0.0) - previous.stamp < UPDATE_PERIOD_S:
            self.add_observation(camera_name, create_observation(frame, result))

    def add_observation(self, camera_name: str, observation: FrameObservation) -> None:
        camera = self._cameras[camera_name]
        previous = camera.observation
        # Every camera sees a jump, and the first one has applied it.
        is_applied = previous and previous.stamp < self._jump_stamp <= observation.stamp + MAX_JUMP_PERIOD_S
        if previous and not is_applied and (jump := detect_jump(previous, observation)) is not None:
            self._apply_jump(jump, observation.stamp)
        camera.observation, self._robot_position = observation, observation.camera_position[:2]
        if observation.floor_height is not None:
            self._floor_heights.append(observation.floor_height)
        if (floor_height := self.floor_height) is not None:
            self._floor_grid.add_observation(observation, floor_height)

        distances = np.linalg.norm(self._centers - observation.camera_position, axis=2).min(1)
        indices = np.flatnonzero(distances < MAX_OBJECT_RANGE_M + 1).tolist()
        nearby_objects, old_count = [self._objects[index] for index in indices], len(self._objects)
        confirmed_objects = [item for item in nearby_objects if item.is_confirmed]
        detected_objects = self._add_detections(observation, nearby_objects, camera)
        fitted_objects = [
            item
            for index, item in enumerate(detected_objects)
            if len(item.views) < SETTLED_VIEW_COUNT or (camera.update_count + index) % SETTLED_FIT_PERIOD == 0
        ]
        for map_object in fitted_objects:
            map_object.fit_box(self.floor_height)
        removed_objects = self._check_undetected(
            observation, [item for item in nearby_objects if item not in detected_objects]
        )
        removed_objects |= self._merge_objects(
            fitted_objects, [*nearby_objects, *self._objects[old_count:]], removed_objects
        )
        self._update_index([*indices, *range(old_count, len(self._objects))], removed_objects)
        has_lost_confirmation = not all(item.is_confirmed for item in confirmed_objects)
        self.revision += bool(detected_objects or removed_objects or has_lost_confirmation)

    def find_goal(self, query: str) -> tuple[MapObject, Goal]:
        """Return the object with the id `query`, or the nearest with that label, and a pose that faces it.

        Raises:
            InputError: There is no such object, or no free floor near it.
        """
        objects, key = self.list_confirmed_objects(), normalize_label(query)
        keys = {key, COCO_SYNONYMS.get(key, key)}
        targets = [item for item in objects if item.id == query.strip()] or [
            item for item in objects if normalize_label(item.label) in keys
        ]
        if not targets:
            labels = ", ".join(sorted({item.label for item in objects})) or "no objects"
            raise InputError(f"no object has the id or the label '{query[:80]}'; the map has {labels}")
        position = targets[0].views[-1].camera_position[:2] if self._robot_position is None else self._robot_position
        for target in sorted(targets, key=lambda item: math.dist(item.box[:2], position)):
            if goal := find_goal(target, objects, self._floor_grid, self.floor_height or 0.0, position):
                return target, goal
        raise InputError(f"there is no free floor near '{query}'")

    def _add_detections(
        self, observation: FrameObservation, nearby_objects: list[MapObject], camera: _CameraState
    ) -> list[MapObject]:
        matches, detected_objects = match_observations(observation.objects, nearby_objects, camera.object_by_track), []
        previous_objects, camera.object_by_track = camera.object_by_track, {}
        camera.update_count, used_detections = camera.update_count + 1, []
        for index, detection in enumerate(observation.objects):
            # The 3D box of an object that is leaving the image can be far off, and must not start a second object.
            previous = previous_objects.get(detection.track_id)
            if (
                index not in matches
                and detection.is_truncated
                and previous
                and previous.is_confirmed
                and previous.label == detection.label
            ):
                camera.object_by_track[detection.track_id] = previous
                continue
            map_object, has_jumped = matches.get(index) or (self._create_object(detection.label, detection.box), False)
            if map_object is None:
                continue
            if has_jumped and map_object.pending_jump is not None:
                map_object.apply_transform(map_object.pending_jump)
            map_object.pending_jump, map_object.last_stamp = None, observation.stamp
            map_object.add_observation(detection, observation.camera_position, observation.modality)
            detected_objects.append(map_object)
            used_detections.append(detection)
            if detection.track_id:
                camera.object_by_track[detection.track_id] = map_object
        for first, second in list_distinct_pairs(used_detections):
            detected_objects[first].neighbor_counts[detected_objects[second].id] += 1
        return detected_objects

    def _create_object(self, label: str, box: np.ndarray) -> MapObject | None:
        if len(self._objects) >= MAX_OBJECT_COUNT:
            if not self._is_full:
                logger.warning("the map has reached its limit of %d objects, so new ones are ignored", MAX_OBJECT_COUNT)
            self._is_full = True
            return None
        self._objects.append(MapObject(str(self.next_id), label, box))
        self.next_id += 1
        return self._objects[-1]

    def _check_undetected(self, observation: FrameObservation, objects: list[MapObject]) -> set[MapObject]:
        """Return those of `objects` that have turned out to be gone, or to be false detections."""
        is_in_view = select_boxes_in_view(np.reshape([item.box for item in objects], (-1, 7)), observation)
        objects, removed_objects = list(itertools.compress(objects, is_in_view)), set()
        start = int(observation.stamp / UPDATE_PERIOD_S) * MAX_CHECKED_OBJECT_COUNT % max(len(objects), 1)
        for map_object in (objects[start:] + objects[:start])[:MAX_CHECKED_OBJECT_COUNT]:
            visibility = check_visibility(map_object.box, observation)
            if visibility is Visibility.EMPTY and _is_empty_after_jump(map_object, observation):
                map_object.absent_count += 1
            elif visibility is Visibility.OCCUPIED:
                map_object.absent_count = 0
                # A picture is found in color, but not in depth.
                if observation.modality in map_object.modalities and map_object.pending_jump is None:
                    map_object.add_miss(observation.camera_position)
            if map_object.absent_count >= MIN_ABSENT_COUNT or map_object.hit_fraction < MIN_HIT_FRACTION:
                removed_objects.add(map_object)
        return removed_objects

    def _merge_objects(
        self, detected_objects: list[MapObject], nearby_objects: list[MapObject], removed_objects: set[MapObject]
    ) -> set[MapObject]:
        """Return the objects that others have absorbed. The confirmed or else the older of two keeps its id."""
        absorbed_objects: set[MapObject] = set()
        boxes = np.reshape([item.box for item in nearby_objects], (-1, 7))
        for detected in detected_objects:
            reach = np.maximum(boxes[:, 3:6].max(1), detected.box[3:6].max()) * 0.7
            is_near = np.linalg.norm(boxes[:, CENTER] - detected.box[CENTER], axis=1) < reach
            for other in itertools.compress(nearby_objects, is_near):
                pair = {detected, other}
                if (
                    len(pair) == 2
                    and pair.isdisjoint(absorbed_objects | removed_objects)
                    and is_same_object(detected, other)
                ):
                    kept, absorbed = sorted(pair, key=lambda item: (not item.is_confirmed, len(item.id), item.id))
                    kept.absorb_object(absorbed)
                    kept.fit_box(self.floor_height)
                    absorbed_objects.add(absorbed)
        return absorbed_objects

    def _apply_jump(self, jump: np.ndarray, stamp: float) -> None:
        """It is unknown which objects were mapped while the pose was wrong, so each may be at either position."""
        for map_object in self._objects:
            map_object.add_jump(jump, stamp)
        self._floor_grid, self._jump_stamp = FloorGrid(), stamp
        self.revision += 1
        self._rebuild_index()

    def _rebuild_index(self) -> None:
        self._centers = _compute_centers(self._objects)

    def _update_index(self, changed_indices: list[int], removed_objects: set[MapObject]) -> None:
        self._centers = np.resize(self._centers, (len(self._objects), 2, 3))
        self._centers[changed_indices] = _compute_centers([self._objects[index] for index in changed_indices])
        if removed_objects:
            is_kept = [item not in removed_objects for item in self._objects]
            self._objects, self._centers = list(itertools.compress(self._objects, is_kept)), self._centers[is_kept]


def _compute_centers(objects: list[MapObject]) -> np.ndarray:
    """Return (N, 2, 3): each object's center, without and with its pending jump."""
    centers = np.reshape([item.box for item in objects], (-1, 1, 7))[..., CENTER].repeat(2, 1).astype(float)
    if indices := [index for index, item in enumerate(objects) if item.pending_jump is not None]:
        jumps = np.array([objects[index].pending_jump for index in indices])
        centers[indices, 1] = np.einsum("nij,nj->ni", jumps[:, :3, :3], centers[indices, 0]) + jumps[:, :3, 3]
    return centers


def _is_empty_after_jump(map_object: MapObject, observation: FrameObservation) -> bool:
    if map_object.pending_jump is None:
        return True
    box = get_candidate_box(map_object, True)
    return (
        bool(select_boxes_in_view(box[None], observation)[0]) and check_visibility(box, observation) is Visibility.EMPTY
    )
