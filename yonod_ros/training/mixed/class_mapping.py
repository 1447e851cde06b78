"""From a dataset's classes to a model's labels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import create_unknown_name_error
from yonod_ros.core.labels import map_class_names, normalize_label
from yonod_ros.training.mixed.frames import FrameSource


class ClassMapping(NamedTuple):
    # (classes + 1, labels) bool: the labels that a box of each class may have. The last row, NO_CLASS, is empty.
    candidates: np.ndarray
    # (labels,) bool: the labels that the dataset annotates exhaustively. The others are unknown, not absent.
    is_annotated: np.ndarray

    def get_class_scores(self, class_indices: np.ndarray) -> np.ndarray:
        """Return one-hot (..., labels) uint8 scores, 255 for 1. Unmapped and ambiguous boxes get zeros."""
        is_unambiguous = self.candidates.sum(1, keepdims=True) == 1
        return ((self.candidates & is_unambiguous) * np.uint8(255))[class_indices]


def list_target_names(source: FrameSource) -> dict[str, list[str]]:
    """Return the label names of each class of `source`. A class that `classes` omits keeps its name."""
    class_names = {normalize_label(name): name for name in source.class_names}
    target_names = {name: [name] for name in source.class_names}
    for name, targets in source.config.classes.items():
        if normalize_label(str(name)) not in class_names:
            raise create_unknown_name_error(f"class of datasets.{source.name}", str(name), source.class_names)
        target_names[class_names[normalize_label(str(name))]] = targets if isinstance(targets, list) else [targets]
    return target_names


def collect_labels(sources: Iterable[FrameSource]) -> tuple[str, ...]:
    """Return the labels that have boxes in a dataset. Simulated rooms add none."""
    labels: list[str] = []
    for source in sources:
        if source.dataset is not None:
            for names in list_target_names(source).values():
                if len(names) == 1 and not _match_labels(names, labels):
                    labels += names
    return tuple(labels)


def build_class_mapping(source: FrameSource, labels: Sequence[str]) -> ClassMapping:
    candidates = np.zeros((len(source.class_names) + 1, len(labels)), bool)
    for row, names in zip(candidates, list_target_names(source).values(), strict=False):
        row[_match_labels(names, labels)] = True
    is_ambiguous = candidates.sum(1) > 1
    is_annotated = candidates[~is_ambiguous].any(0) & ~candidates[is_ambiguous].any(0)
    return ClassMapping(candidates, is_annotated | (source.dataset is None))  # A simulated room has no other objects.


def _match_labels(names: Sequence[str], labels: Sequence[str]) -> list[int]:
    """Return the indices of the labels that equal one of `names`, or are its COCO synonym in either direction."""
    matches = {*map_class_names(names, labels).values(), *map_class_names(labels, names)}
    return [index for index, label in enumerate(labels) if label in matches]
