"""Average precision by COCO's rules, per class and per group of classes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from yonod_ros.core.errors import MISSPELLING_SIMILARITY, InputError, find_closest_name
from yonod_ros.core.labels import CLASS_GROUPS, OTHERS_LABEL, PAPER_CLASSES, map_class_names, normalize_label
from yonod_ros.core.result import Detection

logger = logging.getLogger(__name__)

type Groups = Mapping[str, Sequence[str]]
type CocoResults = list[dict[str, Any]]  # in COCO's format

ALL_GROUP = "all"
MIN_EVALUATED_SCORE = 0.01  # average precision needs the whole curve, not only the confident part
IOU_STEPS = {"AP": slice(None), "AP50": slice(0, 1), "AP75": slice(5, 6)}  # of 0.50, 0.55 .. 0.95
PRECISION_SHAPE = (10, 101)  # IoUs, recalls


class Scores(NamedTuple):
    """Both fields are keyed by "groups" or "classes", and then by name."""

    table: dict[str, dict[str, dict[str, Any]]]  # AP, AP50 and AP75, 0..100
    curves: dict[str, dict[str, np.ndarray]]  # precision at IoU 0.5, for recalls 0, 0.01 .. 1


def match_classes(category_ids: Mapping[str, int], labels: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """Return the category id of each of the model's `labels` that is in `category_ids`, and the classes it lacks."""
    label_by_class = map_class_names(category_ids, labels)
    matched = {label: category_ids[name] for name, label in label_by_class.items()}
    unknown = [name for name in category_ids if name not in label_by_class]
    for name in unknown:
        if name not in PAPER_CLASSES and (
            label := find_closest_name(name, set(labels) - matched.keys(), MISSPELLING_SIMILARITY)
        ):
            logger.warning("the model has no class '%s'; did you mean '%s'?", name, label)
    if not matched:
        raise InputError(f"none of the true classes ({', '.join(unknown)}) is among the model's labels")
    return matched, unknown


def convert_to_coco_results(image_id: Any, detections: list[Detection], category_ids: dict[str, int]) -> CocoResults:
    """Return those of `detections` whose label is in `category_ids`, in COCO's result format."""
    results = []
    for detection in detections:
        if detection.label in category_ids:
            x1, y1, x2, y2 = detection.box
            box = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            category = category_ids[detection.label]
            results.append(
                {"image_id": image_id, "category_id": category, "bbox": box, "score": round(detection.score, 5)}
            )
    return results


def select_standard_groups(categories: Iterable[str]) -> Groups:
    """Return the built-in groups whose classes are all among `categories`."""
    listed = {normalize_label(name) for name in categories} | {OTHERS_LABEL}
    return {group: members for group, members in CLASS_GROUPS.items() if listed.issuperset(members)}


def compute_scores(
    ground_truth: dict[str, Any], results: CocoResults, category_ids: Mapping[str, int], groups: Groups
) -> Scores:
    """Score `results` for the classes in `category_ids`.

    A class without ground truth is omitted, also from `groups`.
    """
    precision = _compute_precision(ground_truth, results, category_ids)
    by_key = {normalize_label(name): values for name, values in precision.items()}
    group_precision, counts = {}, {}
    for group, members in {**groups, ALL_GROUP: tuple(precision)}.items():
        if scored := [by_key[normalize_label(name)] for name in members if normalize_label(name) in by_key]:
            group_precision[group] = np.mean(scored, 0)
            counts[group] = {"classes": len(scored), "of": len(members)}
    levels = {"groups": group_precision, "classes": precision}
    table = {
        level: {name: _average_precision(values) for name, values in rows.items()} for level, rows in levels.items()
    }
    for group, count in counts.items():
        table["groups"][group] |= count
    return Scores(table, {level: {name: values[0] for name, values in rows.items()} for level, rows in levels.items()})


def _compute_precision(
    ground_truth: dict[str, Any], results: CocoResults, category_ids: Mapping[str, int]
) -> dict[str, np.ndarray]:
    annotations = [
        {"iscrowd": 0, **entry, "area": abs(entry["bbox"][2] * entry["bbox"][3]), "id": annotation_id}
        for annotation_id, entry in enumerate(ground_truth["annotations"], start=1)
    ]
    present = {entry["category_id"] for entry in annotations if not entry["iscrowd"]}
    names = {key: label for label, key in category_ids.items() if key in present}
    precision = {name: np.zeros(PRECISION_SHAPE) for name in names.values()}
    if results and names:
        coco = COCO(
            {"images": ground_truth["images"], "categories": ground_truth["categories"], "annotations": annotations}
        )
        evaluator = COCOeval_faster(coco, coco.loadRes([dict(result) for result in results]), "bbox")
        evaluator.params.areaRng, evaluator.params.areaRngLbl = evaluator.params.areaRng[:1], ["all"]
        evaluator.params.maxDets = [100]
        evaluator.evaluate()
        evaluator.accumulate()
        for index, category in enumerate(evaluator.params.catIds):
            if category in names:
                precision[names[category]] = evaluator.eval["precision"][:, :, index, 0, 0]
    return precision


def _average_precision(precision: np.ndarray) -> dict[str, Any]:
    return {key: round(100 * float(precision[steps].mean()), 2) for key, steps in IOU_STEPS.items()}
