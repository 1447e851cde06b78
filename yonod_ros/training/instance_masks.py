"""Instance masks for a dataset's boxes, derived from `label_images`, such as those of a segmentation dataset."""

from pathlib import Path

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import get_image_size
from yonod_ros.core.geometry.camera import Size, format_size
from yonod_ros.core.image_files import read_label_image
from yonod_ros.core.resources import expand_user_path
from yonod_ros.data.datasets.dataset import Dataset, DatasetRecord
from yonod_ros.data.datasets.validation import raise_dataset_errors
from yonod_ros.data.labeled_frame import LabeledFrame

CANDIDATE_VALUE_COUNT = 6  # only the most frequent values in a box are considered
MARGIN_PX = 2
MAX_MARGIN_FRACTION = 0.6  # a value that fills more of the margin is the background of a loose box
MIN_SPANNED_FRACTION = 0.8  # of a box's area, by the bounding rectangle of a value's pixels


def get_label_image_path(record: DatasetRecord, directory: str) -> Path:
    """Return the path of the label image for `record` in `directory`."""
    return expand_user_path(directory) / f"{record.path.stem}.png"


def validate_label_images(dataset: Dataset, directory: str) -> None:
    """Raise an `InputError` unless `directory` has a separate, readable label image for each frame of `dataset`."""
    if not expand_user_path(directory).is_dir():
        raise InputError(f"label_images must be a directory, got {directory}")
    errors = []
    frame_paths: dict[Path, Path] = {}  # by label image
    for index, record in enumerate(dataset.records):
        path = get_label_image_path(record, directory)
        if frame_paths.setdefault(path, record.path) != record.path:
            errors.append(f"{path}: it matches both {frame_paths[path]} and {record.path}")
        try:
            _read_sized_label_image(path, record.size or dataset[index].frame.size)
        except InputError as error:
            errors.append(str(error))
    raise_dataset_errors(directory, errors)


def read_instance_mask(path: Path, sample: LabeledFrame) -> np.ndarray:
    """Match the values of the label image at `path` to the boxes of `sample`.

    Returns:
        (H, W) int32: k + 1 on object k, and 0 on the background. An object that no value matches gets those pixels
        of its box that no larger object has.
    """
    label_image = _read_sized_label_image(path, sample.frame.size)
    instance_mask = np.zeros(label_image.shape, np.int32)
    boxes = np.hstack([np.floor(sample.boxes[:, :2]), np.ceil(sample.boxes[:, 2:])]).astype(int)
    for index in np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(1)):  # small objects are drawn over large ones
        left, top, right, bottom = boxes[index]
        mask_crop = instance_mask[top:bottom, left:right]
        value = _find_object_value(label_image, left, top, right, bottom)
        mask_crop[mask_crop == 0 if value is None else label_image[top:bottom, left:right] == value] = index + 1
    return instance_mask


def _read_sized_label_image(path: Path, expected_size: Size) -> np.ndarray:
    label_image = read_label_image(path)
    if (size := get_image_size(label_image)) != expected_size:
        raise InputError(f"{path}: its size is {format_size(size)}, expected its frame's {format_size(expected_size)}")
    return label_image


def _find_object_value(label_image: np.ndarray, left: int, top: int, right: int, bottom: int) -> int | None:
    """Return the value that spans the box and ends at its border. A wall behind the object spans it, but continues."""
    crop = label_image[top:bottom, left:right]
    outer_top, outer_left = max(top - MARGIN_PX, 0), max(left - MARGIN_PX, 0)
    padded_crop = label_image[outer_top : bottom + MARGIN_PX, outer_left : right + MARGIN_PX]
    max_margin_area = MAX_MARGIN_FRACTION * (padded_crop.size - crop.size)
    value_counts = np.bincount(crop[::2, ::2].ravel())
    overflow_ratios = {}
    for value in np.argsort(-value_counts)[:CANDIDATE_VALUE_COUNT].tolist():
        value_mask = (crop == value).view(np.uint8)
        _, _, width, height = cv2.boundingRect(value_mask)
        area = np.count_nonzero(value_mask)
        margin_area = np.count_nonzero(padded_crop == value) - area
        if width * height >= MIN_SPANNED_FRACTION * crop.size and margin_area <= max_margin_area:
            overflow_ratios[value] = (margin_area + 1) / area
    return min(overflow_ratios, key=overflow_ratios.__getitem__, default=None)
