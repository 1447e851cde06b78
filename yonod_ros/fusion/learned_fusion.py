"""Inference with a bundle's fusion network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from yonod_ros.core.geometry.boxes_3d import decode_box_faces
from yonod_ros.fusion.fusion_file import read_fusion_weights
from yonod_ros.fusion.instances import (
    BORDER_FEATURE_COUNT,
    MIN_CANDIDATE_SCORE,
    BoxArrays3D,
    Instances,
    compute_model_id,
)
from yonod_ros.fusion.late_fusion import compute_iou_with_higher_scores
from yonod_ros.fusion.tokens import FusionRunner, build_tokens
from yonod_ros.inference.bundle import Bundle

DUPLICATE_IOU, DUPLICATE_FACTOR = 0.25, 0.25  # on real views, the network sometimes leaves two boxes on one object


class LearnedFusion:
    def __init__(self, runner: FusionRunner, bundle: Bundle) -> None:
        self._runner, self._labels, self._model_id = runner, bundle.spec.labels, compute_model_id(bundle)

    def supports_instances(self, view: Instances) -> bool:
        """Return whether the features of `view` are those that the network was trained on."""
        has_features = view.features.shape[1] == len(self._labels) + BORDER_FEATURE_COUNT
        return view.model_id == self._model_id and has_features and set(view.objects.labels) <= set(self._labels)

    def fuse_views(self, views: Sequence[Instances]) -> BoxArrays3D:
        """Fuse `views`, all in one frame. The first is the robot's."""
        if not any(len(view.objects) for view in views):
            return views[0].objects
        tokens, anchors = build_tokens(views, self._labels)
        logits, faces = self._runner(tokens)
        objects = replace(
            anchors, scores=(1 + np.tanh(logits / 2)) / 2, boxes=decode_box_faces(anchors.boxes, faces)
        ).sort_by_score()
        candidates = objects.select_rows(slice(np.count_nonzero(objects.scores >= MIN_CANDIDATE_SCORE)))
        are_duplicates = (compute_iou_with_higher_scores(candidates) >= DUPLICATE_IOU) & (
            candidates.labels[:, None] == candidates.labels
        )
        objects.scores[: len(candidates)][are_duplicates.any(0)] *= DUPLICATE_FACTOR
        return objects.sort_by_score()


def compile_learned_fusion(bundle: Bundle) -> LearnedFusion | None:
    """Return the compiled fusion network of `bundle`, if it has one."""
    from yonod_ros.fusion.compiled_network import compile_for_openvino  # training does without OpenVINO

    weights = read_fusion_weights(bundle)
    return None if weights is None else LearnedFusion(compile_for_openvino(bundle, weights), bundle)
