"""The fusion network's input: each instance, and its geometric relation to its neighbors.

Positions are encoded in the axes of each instance's box, so the output does not depend on the robot's pose.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yonod_ros.core.frame import INPUT_MODALITIES
from yonod_ros.core.geometry.assignment import compute_distance_matrix
from yonod_ros.core.geometry.boxes_3d import (
    CENTER,
    QUARTER_TURN,
    SIZE,
    YAW,
    compute_axis_aligned_iou,
    encode_box_faces,
    rotate_to_anchor_axes,
    swap_horizontal_axes,
)
from yonod_ros.fusion.instances import (
    BORDER_FEATURE_COUNT,
    MAX_INSTANCE_COUNT,
    BoxArrays3D,
    Instances,
    concatenate_objects,
)
from yonod_ros.fusion.late_fusion import LateFusionConfig, estimate_pose_correction

DOMAIN_COUNT = 2 * len(INPUT_MODALITIES)  # each modality, on the robot and on a peer
GEOMETRY_FEATURE_COUNT = 15
RELATION_COUNT = 6
NEIGHBOR_COUNT = 12  # that an instance attends to
SAME_CLASS_DISTANCE_FACTOR = 0.4
MAX_PEER_COUNT = 3  # the maximum in training
CAPACITIES = (2 * MAX_INSTANCE_COUNT, (1 + MAX_PEER_COUNT) * MAX_INSTANCE_COUNT)  # frames are padded to a fixed shape
FACE_COUNT = 7
FEATURE_SCALE = 0.25
# Trained networks depend on these values.
ALIGNMENT = LateFusionConfig(match_distance_m=0.28, match_diagonal_fraction=0.16, offset_gain=0.8)
MAX_AGE_S = 0.5  # the maximum in training


class Tokens(NamedTuple):
    """Of N instances. In the network each has a batch axis in front."""

    classes: np.ndarray  # (N,)
    domains: np.ndarray  # (N,)
    values: np.ndarray  # (N, GEOMETRY_FEATURE_COUNT + F); the first is the score's logit
    neighbors: np.ndarray  # (N, K): the nearest instances, of which the first is itself
    is_neighbor: np.ndarray  # (N, K): false in a batch's padding
    is_other_camera: np.ndarray  # (N, K): whether another camera saw it
    faces: np.ndarray  # (N, K, 7): of each neighbor's box, in this one's axes
    relations: np.ndarray  # (N, K, RELATION_COUNT)


type FusionRunner = Callable[[Tokens], tuple[np.ndarray, np.ndarray]]  # the network, on one frame


def build_tokens(views: Sequence[Instances], labels: Sequence[str]) -> tuple[Tokens, BoxArrays3D]:
    """Return the tokens of `views` (the robot's first, all in one frame), and the anchors of their faces."""
    ego, *peers = views
    views = [
        ego,
        *(peer.apply_transform(estimate_pose_correction(ego.objects, peer.objects, ALIGNMENT)) for peer in peers),
    ]
    cameras = np.repeat(np.arange(len(views)), [len(view.objects) for view in views])
    objects = concatenate_objects([view.objects for view in views])
    view_rays = objects.boxes[:, CENTER] - np.array([view.camera for view in views])[cameras]
    objects = _orient_away_from_camera(objects, view_rays)
    boxes, scores = objects.boxes, objects.scores.clip(0.01, 0.99)
    distances = np.linalg.norm(view_rays, axis=1, keepdims=True) + np.float32(0.1)
    view_rays = view_rays / distances
    ages = np.array([min(abs(view.age_s), MAX_AGE_S) / MAX_AGE_S for view in views], np.float32)[cameras]
    features = np.concatenate([view.features for view in views if len(view.objects)]) * FEATURE_SCALE
    logits, sizes = np.log(scores / (1 - scores)), np.log(boxes[:, SIZE])
    geometry_features = [
        logits,
        scores,
        sizes,
        np.log(objects.standard_deviations) + 2,
        rotate_to_anchor_axes(boxes, view_rays),
        np.log(distances),
        ages,
    ]
    values = np.column_stack([*geometry_features, cameras > 0, features]).astype(np.float32)

    class_indices = {label: index for index, label in enumerate(labels)}
    classes = np.array([class_indices[label] for label in objects.labels.tolist()])
    domains = np.array([INPUT_MODALITIES.index(view.modality) for view in views])[cameras] * 2 + (cameras > 0)
    neighbor_indices, ranks = _find_neighbors(boxes, classes), np.argsort(-objects.scores, kind="stable").argsort()
    pairs = encode_box_faces(boxes[:, None], boxes[neighbor_indices])
    is_other_camera = cameras[:, None] != cameras[neighbor_indices]
    relations = np.stack(
        [
            compute_axis_aligned_iou(boxes[:, None], pairs),
            classes[:, None] == classes[neighbor_indices],
            is_other_camera,
            np.tanh(4 * (logits[neighbor_indices] - logits[:, None])),
            ranks[neighbor_indices] < ranks[:, None],  # breaks ties, or equal instances would suppress each other
            (view_rays[neighbor_indices] @ view_rays[..., None])[..., 0],
        ],
        -1,
        dtype=np.float32,
    )
    return Tokens(
        classes,
        domains,
        values,
        neighbor_indices,
        np.ones(neighbor_indices.shape, bool),
        is_other_camera,
        pairs,
        relations,
    ), objects


def _find_neighbors(boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Those of an instance's own class count as nearer."""
    distances = compute_distance_matrix(boxes[:, CENTER], boxes[:, CENTER]) * np.where(
        classes[:, None] == classes, SAME_CLASS_DISTANCE_FACTOR, 1
    )
    np.fill_diagonal(distances, -1)
    return distances.argsort(1)[:, :NEIGHBOR_COUNT]


def _orient_away_from_camera(objects: BoxArrays3D, view_rays: np.ndarray) -> BoxArrays3D:
    """Return the same boxes with their y axes pointing away from their cameras, so that the low face is visible."""
    boxes, deviations = objects.boxes.astype(np.float32), objects.standard_deviations.copy()
    quarters = np.rint((np.arctan2(view_rays[:, 1], view_rays[:, 0]) - boxes[:, YAW]) / QUARTER_TURN) - 1
    boxes[:, YAW] += quarters * QUARTER_TURN
    boxes[:, SIZE] = swap_horizontal_axes(boxes[:, SIZE], quarters)
    deviations[:, :3] = swap_horizontal_axes(deviations[:, :3], quarters)
    return replace(objects, boxes=boxes, standard_deviations=deviations)


def create_empty_tokens(count: int, class_count: int) -> Tokens:
    pairs = (count, NEIGHBOR_COUNT)
    return Tokens(
        classes=np.zeros(count, np.int64),
        domains=np.zeros(count, np.int64),
        values=np.zeros((count, GEOMETRY_FEATURE_COUNT + class_count + BORDER_FEATURE_COUNT), np.float32),
        neighbors=np.zeros(pairs, np.int64),
        is_neighbor=np.zeros(pairs, bool),
        is_other_camera=np.zeros(pairs, bool),
        faces=np.zeros((*pairs, FACE_COUNT), np.float32),
        relations=np.zeros((*pairs, RELATION_COUNT), np.float32),
    )
