"""Merges the robot's instances with its peers', and selects the objects to report."""

from collections.abc import Collection, Sequence

import numpy as np

from yonod_ros.core.geometry.assignment import assign_pairs
from yonod_ros.core.geometry.boxes_3d import compute_axis_aligned_iou, encode_box_faces
from yonod_ros.core.labels import normalize_label
from yonod_ros.fusion.instances import BoxArrays3D, Instances, concatenate_objects
from yonod_ros.fusion.late_fusion import fuse_late
from yonod_ros.fusion.learned_fusion import LearnedFusion
from yonod_ros.fusion.tokens import MAX_PEER_COUNT
from yonod_ros.pipeline.detection_selection import ScoreThresholds

ID_IOU = 0.2
ID_MARGIN = np.array((0, 0, 0, 0.3, 0.3, 0.3, 0), np.float32)  # or a thin box would lose its id by moving a little


def select_learned_peers(peers: Sequence[Instances], learned_fusion: LearnedFusion | None) -> list[bool]:
    """Return, for each of `peers`, whether `learned_fusion` takes it."""
    is_supported = [bool(learned_fusion and learned_fusion.supports_instances(peer)) for peer in peers]
    return [is_learned and sum(is_supported[:index]) < MAX_PEER_COUNT for index, is_learned in enumerate(is_supported)]


def fuse_instances(ego: Instances, peers: Sequence[Instances], learned_fusion: LearnedFusion | None) -> BoxArrays3D:
    """Fuse `ego` with `peers`, all in one frame. Peers that `learned_fusion` cannot take are added by late fusion."""
    is_supported = select_learned_peers(peers, learned_fusion)
    learned_peers = [peer for peer, is_learned in zip(peers, is_supported, strict=True) if is_learned]
    late_peers = [peer.objects for peer, is_learned in zip(peers, is_supported, strict=True) if not is_learned]
    objects = learned_fusion.fuse_views([ego, *learned_peers]) if learned_fusion and learned_peers else ego.objects
    return fuse_late(objects, late_peers) if late_peers else objects


def select_reported_objects(
    objects: BoxArrays3D,
    ego: BoxArrays3D,
    ego_ids: Sequence[str],
    thresholds: ScoreThresholds,
    classes: Collection[str],
) -> tuple[BoxArrays3D, list[str]]:
    """Return those of `objects` that reach their threshold or match a detection in `ego`, and their ids.

    Fusion never loses one of the robot's own detections. An object that only peers report has an empty id.
    """
    rows, columns = np.nonzero(objects.labels[:, None] == ego.labels)
    enlarged, gains = objects.boxes[rows] + ID_MARGIN, np.zeros((len(objects), len(ego)))
    ious = compute_axis_aligned_iou(enlarged, encode_box_faces(enlarged, ego.boxes[columns] + ID_MARGIN))
    gains[rows, columns] = ious * (ious > ID_IOU) * (objects.scores[rows] + 1e-3)
    rows, columns = assign_pairs(gains)
    ego_indices = np.full(len(objects), -1)
    ego_indices[rows] = columns
    if missing := sorted(set(range(len(ego))) - set(columns.tolist())):
        objects = concatenate_objects([objects, ego.select_rows(np.array(missing))])
        ego_indices = np.append(ego_indices, missing)
    is_confident = objects.scores >= np.array(list(map(thresholds.get_threshold, objects.labels.tolist())))
    if classes:
        is_confident &= np.isin(
            list(map(normalize_label, objects.labels.tolist())), list(map(normalize_label, classes))
        )
    keep_indices = np.flatnonzero(is_confident | (ego_indices >= 0))
    keep_indices = keep_indices[np.argsort(-objects.scores[keep_indices], kind="stable")]
    objects = objects.select_rows(keep_indices)
    ids = [ego_ids[ego_index] if ego_index >= 0 else "" for ego_index in ego_indices[keep_indices].tolist()]
    return objects, ids
