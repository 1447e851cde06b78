"""Selects the reader for a dataset's layout."""

from collections.abc import Sequence
from pathlib import Path

from yonod_ros.core.errors import InputError
from yonod_ros.core.resources import expand_user_path
from yonod_ros.data.datasets.coco import UNSPLIT, find_annotation_files, read_coco_dataset, read_coco_split
from yonod_ros.data.datasets.dataset import Dataset, NoSuchSplitError
from yonod_ros.data.datasets.sunrgbd import FRAMES_DIRECTORY, read_sunrgbd
from yonod_ros.data.datasets.votenet import VOTENET_DIRECTORY, is_votenet_directory, read_votenet


def open_dataset(location: Path, splits: Sequence[str], allow_unlabeled: bool = False) -> Dataset:
    """Open the first of `splits` that the dataset at `location` has.

    A COCO file is read whole. The split `all` is an export that has no splits. With `allow_unlabeled`, a COCO
    file may have no annotations and no categories.
    """
    location = expand_user_path(location)
    if not location.exists():
        raise InputError(f"{location}: no such file or directory")
    if not location.is_dir():
        return read_coco_dataset(location, allow_unlabeled)
    errors = []
    for split in splits:
        try:
            return _read_split(location, split, allow_unlabeled)
        except NoSuchSplitError as error:
            errors.append(error)
    raise errors[0]


def _read_split(directory: Path, split: str, allow_unlabeled: bool) -> Dataset:
    if find_annotation_files(directory):
        return read_coco_split(directory, split, allow_unlabeled)
    if split == UNSPLIT:
        raise NoSuchSplitError(f"{directory} is not an export without splits")
    for candidate in (directory, directory / VOTENET_DIRECTORY):
        if is_votenet_directory(candidate):
            return read_votenet(candidate, split)
    if (directory / FRAMES_DIRECTORY).is_dir():
        return read_sunrgbd(directory, split)
    if directory.resolve().name == FRAMES_DIRECTORY:
        return read_sunrgbd(directory.resolve().parent, split)
    raise InputError(
        f"{directory} is not a dataset: it holds neither a COCO file such as train.json, nor {FRAMES_DIRECTORY}, "
        f"nor {VOTENET_DIRECTORY}. A COCO file of another name can be given itself"
    )
