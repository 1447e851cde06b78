"""Late fusion: boxes of one class are matched by the Hungarian algorithm, and merged. It needs no features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yonod_ros.core.geometry.assignment import assign_pairs, compute_distance_matrix
from yonod_ros.core.geometry.boxes_3d import (
    CENTER,
    HIGH,
    LOW,
    SIZE,
    compute_axis_aligned_iou,
    decode_box_faces,
    encode_box_faces,
)
from yonod_ros.fusion.instances import BoxArrays3D, concatenate_objects


class LateFusionConfig(NamedTuple):
    """The defaults are from scripts/tune_late_fusion.py."""

    match_distance_m: float = 0.43  # two centers match within this
    match_diagonal_fraction: float = 0.32  # plus this share of the smaller box's diagonal
    offset_gain: float = 0.48  # of the mean offset between matches, by which all of a peer's boxes are moved
    peer_weight: float = 0.38  # of its box in a merge, against the robot's
    score_power: float = 2.25  # a box's weight grows with its score
    deviation_power: float = 1.74  # and falls with its standard deviation
    union_fraction: float = 0.24  # how far a merged box grows towards holding both
    peer_score_factor: float = 0.81  # a factor on a peer's scores
    agreement: float = 0.49  # how much the lower score of a match adds to the higher
    uncertainty_penalty: float = 0.15  # how fast a score falls for each meter of standard deviation
    duplicate_penalty: float = 3.29  # and with the overlap of a better box of its class
    cross_class_penalty: float = 0.51  # or of another class


DEFAULT_LATE_FUSION = LateFusionConfig()


def fuse_late(
    ego: BoxArrays3D, peers: Sequence[BoxArrays3D], config: LateFusionConfig = DEFAULT_LATE_FUSION
) -> BoxArrays3D:
    """Fuse `ego` with `peers`, all in one frame."""
    for peer in peers:
        ego = _merge_objects(ego, replace(peer, scores=peer.scores * config.peer_score_factor), config)
    ego = ego.sort_by_score()
    overlaps = compute_iou_with_higher_scores(ego)
    penalties = np.where(ego.labels[:, None] == ego.labels, config.duplicate_penalty, config.cross_class_penalty)
    score_penalty = (overlaps * penalties).max(0, initial=0) + config.uncertainty_penalty * ego.standard_deviations[
        :, :3
    ].mean(1)
    return replace(ego, scores=ego.scores * np.exp(-score_penalty)).sort_by_score()


def compute_iou_with_higher_scores(objects: BoxArrays3D) -> np.ndarray:
    """Return (N, N): in the column of each of `objects`, sorted best first, its IoU with the preceding ones."""
    return np.triu(
        compute_axis_aligned_iou(objects.boxes[:, None], encode_box_faces(objects.boxes[:, None], objects.boxes)), 1
    )


def _match_objects(first: BoxArrays3D, second: BoxArrays3D, config: LateFusionConfig) -> tuple[np.ndarray, np.ndarray]:
    distances = compute_distance_matrix(first.boxes[:, CENTER], second.boxes[:, CENTER])
    diagonals = [np.hypot.reduce(objects.boxes[:, SIZE], 1) for objects in (first, second)]
    proximity = 1 - distances / (
        config.match_distance_m + config.match_diagonal_fraction * np.minimum(diagonals[0][:, None], diagonals[1])
    )
    gains = proximity.clip(min=0) * (first.labels[:, None] == second.labels) * first.scores[:, None] * second.scores
    return assign_pairs(gains)


def estimate_pose_correction(ego: BoxArrays3D, peer: BoxArrays3D, config: LateFusionConfig) -> np.ndarray:
    """Return the (4, 4) translation of the boxes of `peer` that aligns the objects that it shares with `ego`."""
    correction = np.eye(4)
    correction[:3, 3] = _estimate_offset(ego, peer, *_match_objects(ego, peer, config), config)
    return correction


def _estimate_offset(
    ego: BoxArrays3D, peer: BoxArrays3D, rows: np.ndarray, columns: np.ndarray, config: LateFusionConfig
) -> np.ndarray:
    confidence, offsets = ego.scores[rows] * peer.scores[columns], ego.boxes[rows, CENTER] - peer.boxes[columns, CENTER]
    return config.offset_gain * confidence @ offsets / (confidence.sum() + 1)  # few matches give a small correction


def _merge_objects(ego: BoxArrays3D, peer: BoxArrays3D, config: LateFusionConfig) -> BoxArrays3D:
    rows, columns = _match_objects(ego, peer, config)
    if not len(rows):
        return concatenate_objects([ego, peer])
    peer = replace(peer, boxes=peer.boxes + np.pad(_estimate_offset(ego, peer, rows, columns, config), (0, 4)))

    ego_matches, peer_matches = ego.select_rows(rows), peer.select_rows(columns)
    weights = [
        objects.scores**config.score_power / objects.standard_deviations[:, :3].mean(1) ** config.deviation_power
        for objects in (ego_matches, peer_matches)
    ]
    peer_fraction = (config.peer_weight * weights[1] / (weights[0] + config.peer_weight * weights[1]))[:, None]
    first = encode_box_faces(ego_matches.boxes, ego_matches.boxes)
    second = encode_box_faces(ego_matches.boxes, peer_matches.boxes)
    mean = first + peer_fraction * (second - first)
    for face_slice, outermost in ((LOW, np.minimum), (HIGH, np.maximum)):
        mean[:, face_slice] += config.union_fraction * (
            outermost(first[:, face_slice], second[:, face_slice]) - mean[:, face_slice]
        )
    higher = np.maximum(ego_matches.scores, peer_matches.scores)
    lower = np.minimum(ego_matches.scores, peer_matches.scores)
    scores = 1 - (1 - higher) * (1 - lower) ** config.agreement
    merged = replace(ego_matches, scores=scores, boxes=decode_box_faces(ego_matches.boxes, mean))
    unmatched = (
        objects.select_rows(np.delete(np.arange(len(objects)), matched_indices))
        for objects, matched_indices in ((ego, rows), (peer, columns))
    )
    return concatenate_objects([merged, *unmatched])
