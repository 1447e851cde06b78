"""The in-memory form of a labeled dataset, common to all layouts."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, compute_sha256
from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.geometry.camera import Intrinsics, Size, Vector, format_size
from yonod_ros.core.image_files import read_depth, read_rgb
from yonod_ros.data.labeled_frame import LabeledFrame
from yonod_ros.sensors.gravity_estimation import GravityEstimator

MIN_BOX_PX = 1


class NoSuchSplitError(InputError):
    """The dataset is valid, but has no frames in the requested split."""


class Annotation(NamedTuple):
    label: str
    box: tuple[float, float, float, float]  # x, y, width, height, as COCO has it
    is_crowd: bool = False


def read_stored_depth(record: "DatasetRecord", _color: np.ndarray | None) -> np.ndarray:
    assert record.depth is not None
    return read_depth(record.depth)


@dataclass(frozen=True)
class DatasetRecord:
    """One frame, without its pixels. It has color, depth or both."""

    id: int
    rgb: Path | None
    depth: Path | None
    annotations: tuple[Annotation, ...]
    intrinsics: Sequence[float] | None = None
    up: Sequence[float] | None = None
    size: Size | None = None  # of the image that was labeled, if known

    @property
    def path(self) -> Path:
        """The file that identifies the frame."""
        path = self.rgb or self.depth
        assert path is not None
        return path

    @property
    def objects(self) -> list[Annotation]:
        return [annotation for annotation in self.annotations if not annotation.is_crowd]

    def has_modality(self, modality: Modality) -> bool:
        """Return whether the frame has the images that `modality` needs."""
        return bool((self.rgb or not modality.uses_rgb) and (self.depth or not modality.uses_depth))


def find_shared_depth_errors(records: Iterable[DatasetRecord]) -> list[str]:
    """Return an error for each of `records` whose depth image also belongs to another."""
    image_by_depth: dict[Path, Path] = {}
    return [
        f"{record.depth}: it matches both {image_by_depth[record.depth]} and {record.path}. "
        "Give them different names, and export without augmented copies"
        for record in records
        if record.depth and image_by_depth.setdefault(record.depth, record.path) != record.path
    ]


@dataclass
class Dataset:
    """One split of a dataset."""

    name: str
    category_ids: dict[str, int]
    records: list[DatasetRecord]
    files: tuple[Path, ...] = ()  # the annotation files
    depth_reader: Callable[[DatasetRecord, np.ndarray | None], np.ndarray] = read_stored_depth
    errors: list[str] = dataclasses.field(default_factory=list)  # from its reader; each names its file
    warnings: list[str] = dataclasses.field(default_factory=list)
    unmatched_depth: Path | None = None  # an example, if there are depth images and no frame has one
    _estimated_up: dict[int, Vector] = dataclasses.field(default_factory=dict, repr=False)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The classes that have boxes."""
        present_labels = {annotation.label for record in self.records for annotation in record.objects}
        return tuple(name for name in self.category_ids if name in present_labels)

    @property
    def digest(self) -> str:
        """The SHA-256 of the labels and the calibration, without the pixels.

        Moving the directory does not change it.
        """
        return compute_sha256(f"({self.labels!r}, [{', '.join(map(_format_for_digest, self.records))}])".encode())

    def list_indices_with(self, modality: Modality) -> list[int]:
        return [index for index, record in enumerate(self.records) if record.has_modality(modality)]

    def get_ground_truth(self, indices: Sequence[int]) -> dict[str, Any]:
        """Return the unclipped annotations of the frames at `indices`, in COCO's format."""
        records = [self.records[index] for index in indices]
        annotations = [
            {
                "image_id": record.id,
                "category_id": self.category_ids[label],
                "bbox": list(box),
                "iscrowd": int(is_crowd),
            }
            for record in records
            for label, box, is_crowd in record.annotations
        ]
        categories = [{"id": category_id, "name": name} for name, category_id in self.category_ids.items()]
        return {
            "images": [{"id": record.id} for record in records],
            "categories": categories,
            "annotations": annotations,
        }

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> LabeledFrame:
        """Return the frame at `index`, with boxes clipped to the image, and with up estimated if it is not given."""
        record = self.records[index]
        sample = self.create_labeled_frame(record, *self.read_images(record))
        if record.up is not None or record.depth is None:
            return sample
        if index not in self._estimated_up:
            self._estimated_up[index] = GravityEstimator().estimate_up(sample.frame)
        return dataclasses.replace(sample, frame=sample.frame.replace_up(self._estimated_up[index]))

    def read_images(self, record: DatasetRecord) -> tuple[np.ndarray | None, np.ndarray | None]:
        rgb = read_rgb(record.rgb) if record.rgb else None
        return rgb, self.depth_reader(record, rgb) if record.depth else None

    @staticmethod
    def create_labeled_frame(record: DatasetRecord, rgb: np.ndarray | None, depth: np.ndarray | None) -> LabeledFrame:
        with annotate_file_errors(record.path):
            frame = Frame(rgb, depth, record.intrinsics, record.up)
            if record.size not in (None, frame.size):
                raise InputError(f"it is {format_size(frame.size)}, but was labeled at {format_size(record.size)}")
        objects = record.objects
        boxes = np.array([annotation.box for annotation in objects], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        boxes = boxes.clip(0, np.tile(frame.size, 2).astype(np.float32))
        keep_indices = np.flatnonzero((boxes[:, 2:] - boxes[:, :2]).min(1) >= MIN_BOX_PX)
        return LabeledFrame(frame, boxes[keep_indices], tuple(objects[index].label for index in keep_indices))


def _format_for_digest(record: DatasetRecord) -> str:
    """Training checkpoints store the digest, so this text is a stored format, whatever the classes are named."""
    annotations = [
        f"Annotation(label={label!r}, box={box!r}, is_crowd={is_crowd!r})"
        for label, box, is_crowd in record.annotations
    ]
    annotation_tuple = f"({', '.join(annotations)}{',' if len(annotations) == 1 else ''})"
    intrinsics = repr(record.intrinsics)
    if isinstance(record.intrinsics, Intrinsics):
        intrinsics = "Intrinsics(fx={!r}, fy={!r}, cx={!r}, cy={!r})".format(*record.intrinsics)
    files = f"{record.path.name!r}, {bool(record.rgb)}, {bool(record.depth)}"
    return f"({files}, {annotation_tuple}, {intrinsics}, {record.up!r})"
