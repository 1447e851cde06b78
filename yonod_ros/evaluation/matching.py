"""Matches predictions to the ground truth, at IoU 0.5 and by COCO's rules."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from faster_coco_eval.core import mask as overlaps

from yonod_ros.evaluation.metrics import CocoResults

type BoxesByFrameAndClass = dict[tuple[int, int], list[list[float]]]

MATCH_IOU = 0.5
PREDICTION_DTYPE = np.dtype([("frame", int), ("category", int), ("score", float), ("is_true_positive", bool)])
GROUND_TRUTH_DTYPE = np.dtype([("frame", int), ("category", int)])


class Matches(NamedTuple):
    """Frames are indexed in the order of the ground truth's images."""

    frame_count: int
    predictions: np.ndarray  # of PREDICTION_DTYPE, best first, without those inside a crowd region of their class
    ground_truth: np.ndarray  # of GROUND_TRUTH_DTYPE

    def filter_categories(self, categories: Collection[int]) -> "Matches":
        predictions, gt_rows = (
            rows[np.isin(rows["category"], list(categories))] for rows in (self.predictions, self.ground_truth)
        )
        return Matches(self.frame_count, predictions, gt_rows)

    def compute_precision_and_recall(self, threshold: float) -> tuple[float, float]:
        is_true_positive = self.predictions["is_true_positive"][self.predictions["score"] >= threshold]
        return int(is_true_positive.sum()) / max(len(is_true_positive), 1), int(is_true_positive.sum()) / max(
            len(self.ground_truth), 1
        )


def match_predictions(ground_truth: dict[str, Any], results: CocoResults) -> Matches:
    """Match `results` to `ground_truth`; both are in COCO's format."""
    frames = {image["id"]: index for index, image in enumerate(ground_truth["images"])}
    objects: BoxesByFrameAndClass = defaultdict(list)
    crowds: BoxesByFrameAndClass = defaultdict(list)
    for entry in ground_truth["annotations"]:
        (crowds if entry.get("iscrowd") else objects)[entry["image_id"], entry["category_id"]].append(entry["bbox"])
    gt_rows = np.array(
        [(frames[image], category) for (image, category), boxes in objects.items() for _ in boxes], GROUND_TRUTH_DTYPE
    )

    predictions = []
    for result in sorted(results, key=lambda result: -result["score"]):
        key = result["image_id"], result["category_id"]
        matched_index = _find_best_match(result["bbox"], objects.get(key, []), are_crowds=False)
        if matched_index is not None:
            del objects[key][matched_index]
        if matched_index is not None or _find_best_match(result["bbox"], crowds.get(key, []), are_crowds=True) is None:
            predictions.append((frames[key[0]], key[1], result["score"], matched_index is not None))
    return Matches(len(frames), np.array(predictions, PREDICTION_DTYPE), gt_rows)


def _find_best_match(box: list[float], gt_boxes: list[list[float]], are_crowds: bool) -> int | None:
    if not gt_boxes:
        return None
    [ious] = np.asarray(
        overlaps.iou(np.array([box], float), np.array(gt_boxes, float), [int(are_crowds)] * len(gt_boxes))
    )
    return int(ious.argmax()) if ious.max() >= MATCH_IOU else None
