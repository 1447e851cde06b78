"""3D mAP at IoU 0.25, of the robot alone and with each fusion."""

from collections.abc import Callable, Sequence

import numpy as np

from yonod_ros.core.geometry.boxes_3d import CENTER, SIZE, compute_rotated_iou
from yonod_ros.evaluation.intervals import compute_resampled_ap50
from yonod_ros.evaluation.matching import GROUND_TRUTH_DTYPE, PREDICTION_DTYPE, Matches
from yonod_ros.fusion.instances import BoxArrays3D, Instances
from yonod_ros.fusion.late_fusion import LateFusionConfig, fuse_late
from yonod_ros.fusion.learned_fusion import LearnedFusion
from yonod_ros.training.fusion.samples import FusionSample, create_evaluation_sample
from yonod_ros.training.fusion.scene_detections import SceneDetections

MATCH_IOU = 0.25

type FusionMethod = Callable[[Sequence[Instances]], BoxArrays3D]


def list_fusion_methods(learned: LearnedFusion) -> dict[str, FusionMethod]:
    return {
        "alone": lambda views: views[0].objects,
        "late": create_late_method(LateFusionConfig()),
        "learned": learned.fuse_views,
    }


def create_late_method(config: LateFusionConfig) -> FusionMethod:
    return lambda views: fuse_late(views[0].objects, [view.objects for view in views[1:]], config)


def create_evaluation_samples(scenes: Sequence[SceneDetections]) -> list[FusionSample]:
    """Return a sample for each pair of views of each of `scenes`, in order."""
    rng = np.random.default_rng(0)
    return [
        create_evaluation_sample(scene, robot_index, rng)
        for scene in scenes
        for robot_index in range(0, len(scene.views), 2)
    ]


def match_fused_objects(samples: Sequence[FusionSample], method: FusionMethod, labels: Sequence[str]) -> Matches:
    """Match the output of `method` on `samples`. Categories are indices of `labels`; other objects are ignored."""
    class_indices = {label: index for index, label in enumerate(labels)}
    predictions, ground_truth = [], []
    for frame, sample in enumerate(samples):
        objects = method(sample.views)
        rows = zip(objects.labels.tolist(), objects.scores.tolist(), _find_true_positives(objects, sample), strict=True)
        predictions += [
            (frame, class_indices[label], score, is_true_positive) for label, score, is_true_positive in rows
        ]
        ground_truth += [(frame, class_indices[label]) for label in sample.labels.tolist() if label in class_indices]
    table = np.array(predictions, PREDICTION_DTYPE)
    return Matches(
        len(samples), table[np.argsort(-table["score"], kind="stable")], np.array(ground_truth, GROUND_TRUTH_DTYPE)
    )


def compute_mean_ap(matches: Matches, frame_weights: np.ndarray | None = None) -> np.ndarray:
    """Return mAP, 0 to 100, over the classes with ground truth, for each row of `frame_weights` (resamples, frames)."""
    frame_weights = np.ones((1, matches.frame_count), int) if frame_weights is None else frame_weights
    by_class = [
        compute_resampled_ap50(matches.filter_categories([index]), frame_weights)
        for index in np.unique(matches.ground_truth["category"])
    ]
    return 100 * np.nanmean(by_class, 0) if by_class else np.full(len(frame_weights), np.nan)


def _find_true_positives(objects: BoxArrays3D, sample: FusionSample) -> list[bool]:
    """In order of score, each object takes the unmatched ground-truth box of its class with the highest IoU."""
    distances = np.linalg.norm(objects.boxes[:, None, CENTER] - sample.boxes[:, CENTER], axis=2)
    radii = [np.linalg.norm(boxes[:, SIZE], axis=1) / 2 for boxes in (objects.boxes, sample.boxes)]
    is_candidate = (objects.labels[:, None] == sample.labels) & (distances < radii[0][:, None] + radii[1])
    true_positive_mask = [False] * len(objects)
    for row in np.flatnonzero(is_candidate.any(1)):
        overlaps = [
            (compute_rotated_iou(objects.boxes[row], sample.boxes[gt_index]), gt_index)
            for gt_index in np.flatnonzero(is_candidate[row])
        ]
        overlap, best = max(overlaps, default=(0, 0))
        if overlap >= MATCH_IOU:
            true_positive_mask[row], is_candidate[:, best] = True, False
    return true_positive_mask
