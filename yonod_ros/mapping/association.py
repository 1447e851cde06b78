"""Decides which detections and which objects of the map are the same thing."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from yonod_ros.core.geometry.assignment import assign_pairs
from yonod_ros.core.geometry.boxes_3d import (
    CENTER,
    HIGH,
    LOW,
    SIZE,
    YAW,
    encode_box_faces,
    rotate_to_anchor_axes,
    transform_boxes,
)
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.mapping.map_object import MapObject
from yonod_ros.mapping.observation import ObjectObservation
from yonod_ros.pipeline.duplicates import are_neighbor_classes, can_be_same_object

POSE_TOLERANCE_M = 0.15
MIN_AFFINITY, MIN_TRACKED_AFFINITY, MIN_RELABEL_AFFINITY = 0.3, 0.1, 0.65
MAX_RELABEL_SIZE_RATIO = 1.7
TRACK_BONUS = 0.3
PART_MARGIN_M = 0.05
RELABEL_WEIGHT, JUMP_WEIGHT = 0.6, 0.8
# Of the smaller box's volume. Objects that have often been detected together must overlap more.
MIN_MERGED_OVERLAP, MIN_MERGED_NEIGHBOR_OVERLAP, MIN_NEIGHBOR_COUNT = 0.25, 0.5, 3
MIN_MERGED_RELABEL_IOU, MIN_MERGED_CONTAINMENT = 0.5, 0.7


class Match(NamedTuple):
    map_object: MapObject
    has_jumped: bool  # it was found where its `pending_jump` moves it


def match_observations(
    observations: Sequence[ObjectObservation], objects: Sequence[MapObject], object_by_track: Mapping[str, MapObject]
) -> dict[int, Match]:
    """Return the match of each of `observations` that has one among `objects`, by its index."""
    candidates = [Match(map_object, False) for map_object in objects]
    candidates += [Match(map_object, True) for map_object in objects if map_object.pending_jump is not None]
    if not (observations and candidates):
        return {}
    boxes = np.array([get_candidate_box(*candidate) for candidate in candidates])
    observed_boxes = np.array([observation.box for observation in observations])
    distances = np.linalg.norm(observed_boxes[:, None, CENTER] - boxes[:, CENTER], axis=2)
    radii, observed_radii = (np.linalg.norm(rows[:, SIZE], axis=1) / 2 for rows in (boxes, observed_boxes))
    columns = {map_object: index for index, map_object in enumerate(objects)}
    affinities, matches = np.zeros((len(observations), len(objects))), {}
    for row, index in np.argwhere(distances < observed_radii[:, None] + radii).tolist():
        observation, (map_object, has_jumped) = observations[row], candidates[index]
        is_tracked = object_by_track.get(observation.track_id) is map_object
        affinity = _compute_affinity(observation, map_object, boxes[index], is_tracked) * (
            JUMP_WEIGHT if has_jumped else 1
        )
        if affinity > affinities[cell := (row, columns[map_object])]:
            affinities[cell], matches[cell] = affinity, candidates[index]
    cells = zip(*(indices.tolist() for indices in assign_pairs(affinities)), strict=True)
    return {cell[0]: matches[cell] for cell in cells}


def list_distinct_pairs(observations: Sequence[ObjectObservation]) -> list[list[int]]:
    """Return the ordered pairs of indices of `observations`, except where one may be a part of the other."""
    boxes = np.reshape([observation.box for observation in observations], (-1, 1, 7))
    centroids = np.reshape([observation.points.mean(0) for observation in observations], (-1, 3))
    offsets = np.abs(rotate_to_anchor_axes(boxes, centroids - boxes[..., CENTER])) - boxes[..., SIZE] / 2
    is_inside = offsets.max(2) < PART_MARGIN_M
    return np.argwhere(~(is_inside | is_inside.T | np.eye(len(boxes), dtype=bool))).tolist()


def get_candidate_box(map_object: MapObject, has_jumped: bool) -> np.ndarray:
    """Return the box of `map_object`, moved by its pending jump if `has_jumped`."""
    jump = map_object.pending_jump
    return transform_boxes(map_object.box[None], jump)[0] if has_jumped and jump is not None else map_object.box


def is_same_object(first: MapObject, second: MapObject) -> bool:
    """Return whether the boxes of two objects of the map have grown into each other."""
    if math.dist(first.box[CENTER], second.box[CENTER]) > max(first.box[SIZE].max(), second.box[SIZE].max()):
        return False
    faces, margin = encode_box_faces(first.box, second.box), POSE_TOLERANCE_M / 2  # for flat objects
    half = first.box[SIZE] / 2 + margin
    intersection = (np.minimum(half, faces[HIGH] + margin) - np.maximum(-half, faces[LOW] - margin)).clip(0).prod()
    volumes = [float((map_object.box[SIZE] + 2 * margin).prod()) for map_object in (first, second)]
    are_neighbors = first.neighbor_counts[second.id] >= MIN_NEIGHBOR_COUNT
    if first.label != second.label:
        is_similar = intersection > MIN_MERGED_RELABEL_IOU * (sum(volumes) - intersection)
        if not can_be_same_object(first.label, second.label):
            return False
        can_share_points = not (are_neighbors or are_neighbor_classes(first.label, second.label))
        return bool(is_similar) or (can_share_points and _share_points(first, second))
    return bool(intersection > (MIN_MERGED_NEIGHBOR_OVERLAP if are_neighbors else MIN_MERGED_OVERLAP) * min(volumes))


def _share_points(first: MapObject, second: MapObject) -> bool:
    """Return whether each was seen inside the box of the other. Boxes grow to a class's size, so they can differ."""
    return all(
        _compute_containment(np.concatenate([view.points[::4] for view in seen.views]), other.box)
        > MIN_MERGED_CONTAINMENT
        for seen, other in ((first, second), (second, first))
    )


def _compute_containment(points: np.ndarray, box: np.ndarray) -> float:
    """Return the fraction of `points` (N, 3) that lie in `box` (7,), within the pose's tolerance."""
    is_inside = np.abs((points - box[CENTER]) @ create_yaw_matrix(box[YAW])) < box[SIZE] / 2 + POSE_TOLERANCE_M
    return np.count_nonzero(is_inside[:, 0] & is_inside[:, 1] & is_inside[:, 2]) / len(points)


def _compute_affinity(
    observation: ObjectObservation, map_object: MapObject, box: np.ndarray, is_tracked: bool
) -> float:
    """Return 0 if they cannot be the same, and otherwise how many points lie in `box` and how near the centers are."""
    extent, observed_extent = box[SIZE].max(), observation.box[SIZE].max()
    if observation.label == map_object.label:
        min_affinity, weight = MIN_TRACKED_AFFINITY if is_tracked else MIN_AFFINITY, 1.0
    elif max(extent / observed_extent, observed_extent / extent) < MAX_RELABEL_SIZE_RATIO and can_be_same_object(
        observation.label, map_object.label
    ):
        min_affinity, weight = MIN_AFFINITY if is_tracked else MIN_RELABEL_AFFINITY, RELABEL_WEIGHT
    else:
        return 0.0
    containment = _compute_containment(observation.points, box)
    deviation = math.dist(observation.box[CENTER], box[CENTER]) / (POSE_TOLERANCE_M + 0.2 * box[SIZE][:2].max())
    affinity = (containment + math.exp(-(deviation**2) / 2)) / 2
    return weight * affinity + TRACK_BONUS * is_tracked if affinity >= min_affinity else 0.0
