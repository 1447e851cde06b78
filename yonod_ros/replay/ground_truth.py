"""Ground truth for a recording, and the scores against it."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.result import Detection, Result
from yonod_ros.core.validation import Number, parse_value
from yonod_ros.data.datasets.coco_file import read_coco_file
from yonod_ros.data.recordings.recording import Recording
from yonod_ros.data.recordings.sequences import ImageSequence
from yonod_ros.evaluation.metrics import compute_scores, convert_to_coco_results, match_classes, select_standard_groups
from yonod_ros.messages.types import DETECTIONS, NANOSECONDS_PER_SECOND, get_timestamp

MAX_STAMP_DIFFERENCE_S = 0.02


class ReplayEvaluator:
    """Scores results against `source`: a Detection2DArray topic of `recording`, or a COCO file.

    `labels` are the model's.
    """

    def __init__(self, source: str, recording: Recording, labels: tuple[str, ...]) -> None:
        topics = [name for name, topic in recording.topics.items() if topic.type == DETECTIONS]
        if topic := next((name for name in topics if name.strip("/") == source.strip("/")), None):
            self._labels_by_stamp = dict(_read_topic_labels(recording, topic))
        elif Path(source).is_file():
            self._labels_by_stamp = dict(_read_coco_labels(Path(source), recording))
        else:
            raise InputError(
                f"--truth {source}: not a file, nor a Detection2DArray topic ({', '.join(topics) or 'there is none'})"
            )
        self._stamps = sorted(self._labels_by_stamp)
        names = sorted(
            {normalize_label(detection.label) for boxes in self._labels_by_stamp.values() for detection in boxes}
        )
        self._category_ids = {name: class_id for class_id, name in enumerate(names, start=1)}
        self._category_id_by_label, self._unknown_classes = match_classes(self._category_ids, labels)
        self._results: dict[int, Result] = {}  # by labeled frame
        self._stamp_differences: dict[int, float] = {}  # of several frames near one label, the nearest counts

    def add_result(self, result: Result) -> None:
        """Keep `result` if it is the nearest in time to a labeled frame."""
        stamp = result.stamp or 0.0
        after = bisect.bisect(self._stamps, stamp)
        nearby_indices = range(max(after - 1, 0), min(after + 1, len(self._stamps)))
        index = min(nearby_indices, key=lambda candidate: abs(self._stamps[candidate] - stamp))
        difference = abs(self._stamps[index] - stamp)
        if difference <= MAX_STAMP_DIFFERENCE_S and difference < self._stamp_differences.get(index, math.inf):
            scored = [
                detection
                for detection in result.detections + result.low_score_detections
                if detection.label in self._category_id_by_label
            ]
            self._results[index] = Result(stamp, result.modality, result.reason, scored)
            self._stamp_differences[index] = difference

    def compute_metrics(self) -> dict[str, Any]:
        """Return the scores of each modality over its frames, and overall, where a frame without a result is a miss."""
        frames = defaultdict(list)
        for index, result in self._results.items():
            frames[result.modality.value].append(index)
        frames["overall"] = list(range(len(self._stamps)))
        return {name: {"frames": len(indices), **self._score_frames(indices)} for name, indices in frames.items()}

    def list_warnings(self) -> list[str]:
        missing_count = len(self._stamps) - len(self._results)
        missing_warning = (
            f"{missing_count} of {len(self._stamps)} labeled frames got no result, and count as misses overall"
        )
        unknown_warning = (
            f"the model has no label for these classes, so they are not scored: {', '.join(self._unknown_classes)}"
        )
        return [
            text
            for text, applies in ((unknown_warning, self._unknown_classes), (missing_warning, missing_count))
            if applies
        ]

    def _score_frames(self, indices: list[int]) -> dict[str, Any]:
        annotations, results = [], []
        for index in indices:
            gt_boxes = [
                Detection(normalize_label(annotation.label), 1, annotation.box)
                for annotation in self._labels_by_stamp[self._stamps[index]]
            ]
            annotations += convert_to_coco_results(index, gt_boxes, self._category_ids)
            results += convert_to_coco_results(
                index, self._results[index].detections if index in self._results else [], self._category_id_by_label
            )
        categories = [{"id": class_id, "name": name} for name, class_id in self._category_ids.items()]
        ground_truth = {
            "images": [{"id": index} for index in indices],
            "categories": categories,
            "annotations": annotations,
        }
        return compute_scores(
            ground_truth, results, self._category_id_by_label, select_standard_groups(self._category_ids)
        ).table


def _read_topic_labels(recording: Recording, topic: str) -> Iterator[tuple[float, list[Detection]]]:
    for _, time_ns, message in recording.read_messages([topic]):
        boxes = []
        for detection in message.detections:
            if detection.results:
                x, y = detection.bbox.center.position.x, detection.bbox.center.position.y
                half_x, half_y = detection.bbox.size_x / 2, detection.bbox.size_y / 2
                label = max(detection.results, key=lambda result: result.hypothesis.score).hypothesis.class_id
                boxes.append(Detection(label, 1.0, (x - half_x, y - half_y, x + half_x, y + half_y)))
        yield get_timestamp(message.header) or time_ns / NANOSECONDS_PER_SECOND, boxes


def _read_coco_labels(path: Path, recording: Recording) -> Iterator[tuple[float, list[Detection]]]:
    """An image's time is its `stamp` key, that of the sequence file of the same name, or its name as a number."""
    coco_json = read_coco_file(path, image_keys=("id", "file_name"))
    names = {category["id"]: category["name"] for category in coco_json["categories"]}
    boxes = defaultdict(list)
    for entry in coco_json["annotations"]:
        x, y, width, height = entry["bbox"]
        if not entry.get("iscrowd"):
            boxes[entry["image_id"]].append(Detection(names[entry["category_id"]], 1.0, (x, y, x + width, y + height)))
    records = recording.records if isinstance(recording, ImageSequence) else []
    stamps = {entry.path.stem: entry.time_ns / NANOSECONDS_PER_SECOND for entry in records}
    for image in coco_json["images"]:
        stem = PureWindowsPath(image["file_name"]).stem  # takes either kind of slash
        with annotate_file_errors(path):
            stamp = parse_value(
                Number, image.get("stamp", stamps.get(stem, stem)), f"the stamp or name of {image['file_name']}"
            )
        yield stamp, boxes[image["id"]]
