"""Finds and draws the frames with the most errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yonod_ros.core.frame import Modality
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.result import Detection
from yonod_ros.evaluation.evaluator import Evaluator, Predictions
from yonod_ros.pipeline.decision import Decision
from yonod_ros.visualization.drawing import create_background, draw_boxes, draw_caption

type ScoredBoxes = Sequence[tuple[str, Sequence[float], float]]  # label; x, y, width, height; score


class FrameErrors(NamedTuple):
    frame_index: int
    missed_count: int
    false_positive_count: int
    gt_boxes: list[Detection]
    predictions: list[Detection]


def find_worst_frames(
    evaluator: Evaluator, predictions: Predictions, classes: Sequence[str], count: int
) -> list[FrameErrors]:
    """Return the `count` frames with the most misses and false positives in `classes`, at the default threshold."""
    class_keys = {normalize_label(name) for name in classes}
    names = {
        category_id: name
        for name, category_id in evaluator.dataset.category_ids.items()
        if normalize_label(name) in class_keys
    }
    matches = evaluator.match_to_ground_truth(predictions).filter_categories(names)
    confident = matches.predictions[matches.predictions["score"] >= evaluator.default_threshold]
    gt_counts, prediction_counts, true_positive_counts = (
        np.bincount(rows["frame"], minlength=matches.frame_count)
        for rows in (matches.ground_truth, confident, confident[confident["is_true_positive"]])
    )
    missed_counts, false_positive_counts = gt_counts - true_positive_counts, prediction_counts - true_positive_counts
    worst, indices = [], sorted(predictions)
    for position in np.argsort(-missed_counts - false_positive_counts, kind="stable")[
        : min(count, np.count_nonzero(missed_counts + false_positive_counts))
    ]:
        index = indices[position]
        objects = evaluator.dataset.records[index].objects
        gt_boxes = _convert_to_detections([(label, box, 1.0) for label, box, _ in objects if label in names.values()])
        predicted_boxes = [
            (names[result["category_id"]], result["bbox"], result["score"])
            for result in predictions[index]
            if result["category_id"] in names and result["score"] >= evaluator.default_threshold
        ]
        worst.append(
            FrameErrors(
                index,
                int(missed_counts[position]),
                int(false_positive_counts[position]),
                gt_boxes,
                _convert_to_detections(predicted_boxes),
            )
        )
    return worst


def draw_comparison(evaluator: Evaluator, errors: FrameErrors, modality: Modality) -> np.ndarray:
    """Return an image with the ground truth on the left and the predictions on the right."""
    frame = evaluator.dataset[errors.frame_index].frame
    left = create_background(frame, evaluator.pipeline.detect_objects(frame, Decision.from_forced(modality)))
    right = left.copy()
    for image, boxes, caption in ((left, errors.gt_boxes, "ground truth"), (right, errors.predictions, "predictions")):
        draw_boxes(image, boxes, with_scores=image is right)
        draw_caption(image, caption)
    return np.hstack([left, right])


def _convert_to_detections(boxes: ScoredBoxes) -> list[Detection]:
    return [Detection(label, score, (x, y, x + width, y + height)) for label, (x, y, width, height), score in boxes]
