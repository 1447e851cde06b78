"""Selecting and storing the frames to adapt on: well exposed, with depth, and each different from the previous one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.image_files import write_depth, write_rgb
from yonod_ros.data.datasets.dataset import DatasetRecord
from yonod_ros.encoding.depth_filters import resize_depth
from yonod_ros.encoding.letterbox import Letterbox
from yonod_ros.sensors.status import measure_exposure, measure_valid_depth_fraction

MIN_LUMA = 30.0  # the teacher's accuracy falls below it
MAX_SATURATED_FRACTION = 0.5
THUMBNAIL_SIZE = (16, 12)
MIN_THUMBNAIL_DIFFERENCE = 0.12  # the mean absolute difference, in standard deviations of a thumbnail
MAX_EDGE_LENGTH_PX = 960


def select_keyframes(frames: Iterable[Frame], min_valid_depth: float, skip_counts: Counter[str]) -> Iterator[Frame]:
    """Yield the usable ones of `frames`, which have color and depth.

    Args:
        frames: In the order of recording.
        min_valid_depth: The fraction of valid depth pixels that a frame must exceed.
        skip_counts: Incremented for each skipped frame, under a phrase that gives the reason.
    """
    previous_thumbnail = None
    for frame in frames:
        assert frame.rgb is not None
        assert frame.depth is not None
        exposure = measure_exposure(frame.rgb)
        thumbnail = cv2.resize(frame.rgb, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
        thumbnail = (thumbnail - thumbnail.mean()) / (thumbnail.std() + 1)
        difference = np.inf if previous_thumbnail is None else np.abs(thumbnail - previous_thumbnail).mean()
        if exposure.luma < MIN_LUMA:
            skip_counts[f"darker than a mean luma of {MIN_LUMA:g}"] += 1
        elif exposure.saturated_fraction > MAX_SATURATED_FRACTION:
            skip_counts["overexposed"] += 1
        elif measure_valid_depth_fraction(frame.depth) <= min_valid_depth:
            skip_counts["with blank depth"] += 1
        elif difference <= MIN_THUMBNAIL_DIFFERENCE:
            skip_counts["from a camera that had not moved"] += 1
        else:
            previous_thumbnail = thumbnail
            yield frame


def store_keyframes(frames: Iterable[Frame], max_count: int, directory: Path) -> list[DatasetRecord]:
    """Write up to `max_count` of `frames` to `directory`, evenly spaced however many there are.

    Returns:
        Their records, without annotations. A record's id is its index in `frames`.
    """
    records: list[DatasetRecord] = []
    stride = 1
    for index, frame in enumerate(frames):
        if index % stride == 0:
            records.append(_write_keyframe(frame, index, directory))
        if len(records) == 2 * max_count:
            records, stride = _subsample_records(records, max_count), 2 * stride
    return _subsample_records(records, max_count)


def _subsample_records(records: list[DatasetRecord], max_count: int) -> list[DatasetRecord]:
    """Return up to `max_count` evenly spaced `records`, and delete the files of the others."""
    count = min(max_count, len(records))
    keep_indices = {position * len(records) // count for position in range(count)}
    for index, record in enumerate(records):
        for path in (record.rgb, record.depth):
            if path and index not in keep_indices:
                path.unlink()
    return [records[index] for index in sorted(keep_indices)]


def _write_keyframe(frame: Frame, index: int, directory: Path) -> DatasetRecord:
    assert frame.rgb is not None
    assert frame.depth is not None
    assert frame.intrinsics is not None
    long_edge = min(max(frame.size), MAX_EDGE_LENGTH_PX)
    letterbox = Letterbox(frame.size, (long_edge, long_edge))
    size, intrinsics = letterbox.content_size, frame.intrinsics.apply_scale(*letterbox.scale)
    rgb = cv2.resize(frame.rgb, size, interpolation=cv2.INTER_AREA)
    depth = resize_depth(frame.depth[None], size)[0]
    if distortion := frame.distortion:  # a dataset describes only pinhole cameras
        create_maps = cv2.fisheye.initUndistortRectifyMap if distortion.is_fisheye else cv2.initUndistortRectifyMap
        matrix = intrinsics.to_matrix()
        map_x, map_y = create_maps(matrix, np.array(distortion.coefficients), np.eye(3), matrix, size, cv2.CV_32FC1)
        rgb, depth = cv2.remap(rgb, map_x, map_y, cv2.INTER_LINEAR), cv2.remap(depth, map_x, map_y, cv2.INTER_NEAREST)
    rgb_path, depth_path = directory / "rgb" / f"{index:06}.jpg", directory / "depth" / f"{index:06}.png"
    write_rgb(rgb_path, rgb)
    write_depth(depth_path, depth)
    return DatasetRecord(index, rgb_path, depth_path, (), intrinsics, frame.up, size)
