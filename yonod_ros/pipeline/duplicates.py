"""Gives each object one box. NMS compares boxes of one class, but a network can also be unsure of the class."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from yonod_ros.core.geometry.boxes_2d import compute_iou_matrix
from yonod_ros.core.labels import MOVING_LABELS, PAPER_CLASSES, normalize_label
from yonod_ros.core.result import Detection

MIN_DUPLICATE_IOU = 0.5
MIN_NEIGHBOR_DUPLICATE_IOU = 0.7  # for two classes whose objects often overlap, or that are not known
SOFT_LABELS = frozenset({"pillow", "towel"})
SEAT_LABELS = frozenset({"bed", "sofa", "chair"})
# The pairs of classes whose true boxes overlap by over MIN_DUPLICATE_IOU most often, in the training data.
NEIGHBOR_LABELS = (
    ({"table", "desk"}, {"chair", "stool"}),
    ({"counter", "kitchen_counter"}, {"cabinet", "kitchen_cabinet", "sink"}),
)


def find_duplicates(detections: Sequence[Detection]) -> dict[int, int]:
    """Return the index of each duplicate in `detections`, which are best first, with that of the better detection."""
    boxes, originals = np.reshape([detection.box for detection in detections], (-1, 4)), dict[int, int]()
    ious = compute_iou_matrix(boxes, boxes)
    for index, other_index in np.argwhere(np.triu(ious > MIN_DUPLICATE_IOU, 1)).tolist():
        min_iou = _get_min_duplicate_iou(detections[index].label, detections[other_index].label)
        if index not in originals and ious[index, other_index] > min_iou:
            originals.setdefault(other_index, index)
    return originals


@functools.lru_cache(4096)
def _get_min_duplicate_iou(first_label: str, second_label: str) -> float:
    if not can_be_same_object(first_label, second_label):
        return math.inf
    labels = {normalize_label(first_label), normalize_label(second_label)}
    is_known = len(labels) == 1 or labels.issubset(PAPER_CLASSES)
    are_neighbors = are_neighbor_classes(first_label, second_label)
    return MIN_DUPLICATE_IOU if is_known and not are_neighbors else MIN_NEIGHBOR_DUPLICATE_IOU


def are_neighbor_classes(first_label: str, second_label: str) -> bool:
    """Return True for two classes whose objects often overlap, as a table and a chair do."""
    labels = {normalize_label(first_label), normalize_label(second_label)}
    return any(labels & first and labels & second for first, second in NEIGHBOR_LABELS)


def can_be_same_object(first_label: str, second_label: str) -> bool:
    """Return False for two classes whose objects can share a box, as a person and a chair do."""
    labels = {normalize_label(first_label), normalize_label(second_label)}
    return len(labels) == 1 or not (labels & MOVING_LABELS or (labels & SOFT_LABELS and labels & SEAT_LABELS))
