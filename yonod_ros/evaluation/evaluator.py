"""Runs the pipeline over a labeled dataset, and scores it. `yonod eval` and validation in training share this."""

from collections.abc import Callable, Sequence

from tqdm import tqdm

from yonod_ros.core.errors import InputError, create_unknown_name_error
from yonod_ros.core.frame import INPUT_MODALITIES, Frame, Modality
from yonod_ros.core.labels import normalize_label
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.evaluation.intervals import compute_confidence_intervals
from yonod_ros.evaluation.matching import Matches, match_predictions
from yonod_ros.evaluation.metrics import (
    ALL_GROUP,
    MIN_EVALUATED_SCORE,
    CocoResults,
    Scores,
    compute_scores,
    convert_to_coco_results,
    match_classes,
    select_standard_groups,
)
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.pipeline import Pipeline

type Predictions = dict[int, CocoResults]  # by the index of the frame
type CustomGroups = Sequence[tuple[str, Sequence[str]]]  # each a name and its classes


class Evaluator:
    """Scores the model of `pipeline` on `dataset`, for the built-in groups and `custom_groups`."""

    def __init__(self, pipeline: Pipeline, dataset: Dataset, custom_groups: CustomGroups = ()) -> None:
        self.pipeline = Pipeline(sharing=pipeline, score_threshold=MIN_EVALUATED_SCORE, masks=False, tracking=False)
        self.dataset = dataset
        self.default_threshold = pipeline.score_threshold
        validated_groups = _validate_groups(custom_groups, dataset)
        self.groups = validated_groups | {
            name: members
            for name, members in select_standard_groups(dataset.category_ids).items()
            if name not in validated_groups
        }
        self._gt_category_ids = {label: dataset.category_ids[label] for label in dataset.labels}
        self.category_ids, unknown = match_classes(dataset.category_ids, pipeline.detector.labels)
        self.unknown_classes = [name for name in unknown if name in self._gt_category_ids]

    @property
    def possible_modalities(self) -> list[Modality]:
        return [modality for modality in INPUT_MODALITIES if self.dataset.list_indices_with(modality)]

    def predict_frames(
        self,
        modalities: Sequence[Modality],
        indices: Sequence[int],
        transform_frame: Callable[[int, Frame], Frame] = lambda _, frame: frame,
        title: str | None = "detecting",
    ) -> dict[Modality, Predictions]:
        """Predict the frames at `indices` in each of `modalities` that they have images for.

        `transform_frame` receives each index and frame first. `title` labels the progress bar, and None hides it.
        """
        predictions: dict[Modality, Predictions] = {modality: {} for modality in modalities}
        for index in tqdm(indices, title, leave=False, unit="frame", disable=None if title else True):
            record, frame = self.dataset.records[index], transform_frame(index, self.dataset[index].frame)
            for modality in filter(record.has_modality, modalities):
                detections = self.pipeline.detect_objects(frame, Decision.from_forced(modality)).detections
                predictions[modality][index] = convert_to_coco_results(record.id, detections, self.category_ids)
        return predictions

    def score_predictions(self, predictions: Predictions) -> Scores:
        """Score the frames that are in `predictions`. A class that the model lacks scores 0."""
        return compute_scores(
            self.dataset.get_ground_truth(sorted(predictions)),
            flatten_predictions(predictions),
            self._gt_category_ids,
            self.groups,
        )

    def match_to_ground_truth(self, predictions: Predictions) -> Matches:
        return match_predictions(self.dataset.get_ground_truth(sorted(predictions)), flatten_predictions(predictions))

    def compute_intervals(self, predictions: Predictions) -> dict[str, dict[str, list[float]]]:
        return compute_confidence_intervals(self.match_to_ground_truth(predictions), self._gt_category_ids, self.groups)


def flatten_predictions(predictions: Predictions) -> CocoResults:
    return [result for index in sorted(predictions) for result in predictions[index]]


def _validate_groups(groups: CustomGroups, dataset: Dataset) -> dict[str, Sequence[str]]:
    listed, with_boxes = ({normalize_label(name) for name in names} for names in (dataset.category_ids, dataset.labels))
    validated_groups: dict[str, Sequence[str]] = {}
    for group, members in groups:
        if group == ALL_GROUP or group in validated_groups:
            raise InputError(f"there is already a group named '{group}'")
        for name in members:
            if normalize_label(name) not in listed:
                raise create_unknown_name_error("class", name, dataset.category_ids)
        validated_groups[group] = tuple(dict.fromkeys(map(normalize_label, members)))
        if with_boxes.isdisjoint(validated_groups[group]) and not dataset.errors:
            raise InputError(f"no class of the group '{group}' has a box in {dataset.name}")
    return validated_groups
