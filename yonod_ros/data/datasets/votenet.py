"""Reads SUN RGB-D in the layout of VoteNet and mmdetection3d: numbered files, with depth as an upright point cloud."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import read_text
from yonod_ros.core.frame import get_image_size
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.geometry.projection import project_points
from yonod_ros.data.datasets.dataset import Dataset, DatasetRecord, NoSuchSplitError
from yonod_ros.data.datasets.sunrgbd import (
    CATEGORY_IDS,
    check_missing_frames,
    convert_intrinsics,
    create_annotations,
    read_matlab,
    read_numbers,
    read_official_splits,
)

VOTENET_DIRECTORY = "sunrgbd_trainval"
OFFICIAL_DIRECTORY = "OFFICIAL_SUNRGBD"
FRAME_IDS = {"test": range(1, 5051), "trainval": range(5051, 10336)}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def is_votenet_directory(directory: Path) -> bool:
    return all((directory / name).is_dir() for name in ("image", "calib", "label"))


def read_votenet(directory: Path, split: str) -> Dataset:
    dataset = Dataset(f"SUN RGB-D {split}", CATEGORY_IDS, [], depth_reader=read_cloud_as_depth)
    present = {path.stem for path in (directory / "image").iterdir()}
    if not any(f"{frame_id:06d}" in present for frame_id in FRAME_IDS.get(split, FRAME_IDS["trainval"])):
        raise NoSuchSplitError(f"{directory} has none of the frames of {dataset.name}")
    frame_ids = FRAME_IDS.get(split) or _list_paper_split_ids(directory, split)
    for frame_id in frame_ids:
        if f"{frame_id:06d}" in present:
            try:
                dataset.records.append(_read_record(directory, frame_id))
            except InputError as error:
                dataset.errors.append(str(error))
    return check_missing_frames(dataset, len(frame_ids), directory)


def read_cloud_as_depth(record: DatasetRecord, color: np.ndarray | None) -> np.ndarray:
    """Return (H, W) float32 meters. Each point came from one pixel, and is projected back to it."""
    assert record.depth is not None and color is not None
    cloud = np.array(read_matlab(record.depth, "instance"), ndmin=2)
    if cloud.dtype.kind != "f" or cloud.ndim != 2 or cloud.shape[1] < 3:
        raise InputError(f"{record.depth}: 'instance' must be rows of x, y and z")
    tilt, intrinsics = _read_calibration(record.depth.parent.parent, record.id)
    right, forward, up = tilt.T @ cloud[:, :3].T
    with np.errstate(all="ignore"):
        columns, rows = np.rint(project_points(np.stack([right, -up, forward], -1), intrinsics))
    width, height = get_image_size(color)
    depth = np.zeros((height, width), np.float32)
    visible_mask = (forward > 0) & (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    # They were millimeters.
    depth[rows[visible_mask].astype(int), columns[visible_mask].astype(int)] = forward[visible_mask].round(3)
    return depth


def _list_paper_split_ids(directory: Path, split: str) -> list[int]:
    """VoteNet's own lists are trainval and test; the paper's split is only in the toolbox."""
    parent = directory.resolve().parent
    splits = read_official_splits([parent / OFFICIAL_DIRECTORY, parent, directory])
    members = set(splits[split])
    return [
        frame_id for frame_id, name in zip(FRAME_IDS["trainval"], splits["trainval"], strict=False) if name in members
    ]


def _read_record(directory: Path, frame_id: int) -> DatasetRecord:
    tilt, intrinsics = _read_calibration(directory, frame_id)
    up = (float(tilt[2, 0]), float(-tilt[2, 2]), float(tilt[2, 1]))  # the tilt acts on right, forward, up
    annotations = create_annotations(_read_objects(directory / f"label/{frame_id:06d}.txt"))
    return DatasetRecord(
        frame_id,
        directory / f"image/{frame_id:06d}.jpg",
        directory / f"depth/{frame_id:06d}.mat",
        annotations,
        intrinsics,
        up,
    )


def _read_calibration(directory: Path, frame_id: int) -> tuple[np.ndarray, Intrinsics]:
    tilt, matrix = read_numbers(directory / f"calib/{frame_id:06d}.txt", 18).reshape(2, 3, 3).transpose(0, 2, 1)
    return tilt, convert_intrinsics(matrix)


def _read_objects(path: Path) -> Iterator[tuple[str, list[str]]]:
    """A line is a class, the 2D box, and then the 3D box."""
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        if words := line.split():
            name = [words[0], *itertools.takewhile(lambda word: not _NUMBER.fullmatch(word), words[1:])]
            box = words[len(name) : len(name) + 4]
            if len(box) < 4 or not all(map(_NUMBER.fullmatch, box)):
                raise InputError(f"{path}: line {line_number} is not a class followed by x, y, width and height")
            yield " ".join(name), box
