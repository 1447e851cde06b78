"""Pseudo-labels: a teacher model's detections in the color images, as a dataset's annotations."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import write_json
from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.image_files import read_rgb
from yonod_ros.data.datasets.dataset import Annotation, Dataset, DatasetRecord
from yonod_ros.evaluation.metrics import match_classes
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.pipeline import Pipeline


class PseudoLabeler:
    """Labels images with the classes of `student`, by the detections of `teacher`.

    The student itself labels the classes that the teacher lacks, or it would be trained to treat them as background.
    """

    def __init__(self, teacher: Pipeline, student: Pipeline) -> None:
        student_labels, teacher_name = student.detector.labels, teacher.detector.bundle.name
        self._category_ids = {label: index for index, label in enumerate(student_labels)}
        if Modality.RGB not in teacher.detector.modalities:
            modalities = ", ".join(teacher.detector.modalities)
            raise InputError(f"the teacher {teacher_name} must be trained on rgb, got {modalities}")
        try:
            teacher_category_ids, unmatched_labels = match_classes(self._category_ids, teacher.detector.labels)
        except InputError as error:
            raise InputError(f"the teacher {teacher_name} has none of the model's labels") from error
        # Each pipeline, with a map from those of its labels that are used to the student's.
        self._label_sources = [
            (teacher, {label: student_labels[index] for label, index in teacher_category_ids.items()})
        ]
        if unmatched_labels and Modality.RGB in student.detector.modalities:
            self._label_sources.append((student, {label: label for label in unmatched_labels}))

    def label_records(self, records: list[DatasetRecord], dataset_name: str) -> Dataset:
        """Return `records`, annotated from their color images, as a dataset named `dataset_name`."""
        labeled_records = [
            dataclasses.replace(record, annotations=self._annotate_frame(Frame(read_rgb(record.path))))
            for record in tqdm(records, "labeling", leave=False, unit="frame", disable=None)
        ]
        return Dataset(dataset_name, self._category_ids, labeled_records)

    def _annotate_frame(self, frame: Frame) -> tuple[Annotation, ...]:
        annotations = []
        for pipeline, label_map in self._label_sources:
            for detection in pipeline.detect_objects(frame, Decision.from_forced(Modality.RGB)).detections:
                if detection.label in label_map:
                    x1, y1, x2, y2 = detection.box
                    annotations.append(Annotation(label_map[detection.label], (x1, y1, x2 - x1, y2 - y1)))
        return tuple(annotations)


def write_coco_file(dataset: Dataset, path: Path, info: Mapping[str, str]) -> None:
    """Write `dataset` to `path` as COCO JSON, with `info` as its header. Its images must be below `path`'s parent."""
    coco_json = dataset.get_ground_truth(range(len(dataset)))
    for image, record in zip(coco_json["images"], dataset.records, strict=True):
        image_paths = {"file_name": record.rgb, "depth_file": record.depth}
        image |= {key: file.relative_to(path.parent).as_posix() for key, file in image_paths.items() if file}
        if record.size:
            image["width"], image["height"] = record.size
        image |= {"intrinsics": record.intrinsics, "up": record.up}
    for annotation_id, annotation in enumerate(coco_json["annotations"], start=1):
        annotation["id"] = annotation_id
    write_json(path, {"info": info, **coco_json}, indent=None)
