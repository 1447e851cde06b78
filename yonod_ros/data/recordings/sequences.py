"""Reads directories of color and depth files, in the layouts of TUM RGB-D and 7-Scenes."""

import contextlib
import heapq
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, read_json, read_text
from yonod_ros.core.frame import Frame, get_image_size
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.image_files import read_depth, read_rgb
from yonod_ros.core.validation import Integer, Nullable, Number, PositiveNumber, parse_record
from yonod_ros.data.recordings.poses import (
    TUM_POSE_FILE,
    PoseRecord,
    compute_world_alignment,
    read_pose_matrix,
    read_tum_poses,
)
from yonod_ros.data.recordings.recording import RecordedMessage, TopicInfo
from yonod_ros.messages.builders import build_image
from yonod_ros.messages.input_topics import CAMERA_INFO_BY_IMAGE, InputTopic
from yonod_ros.messages.types import CAMERA_INFO, IMAGE, NANOSECONDS_PER_SECOND, TRANSFORMS
from yonod_ros.messages.typestore import create_camera_info, create_header, create_message, create_tf_message

logger = logging.getLogger(__name__)

SEQUENCE_FRAME_ID = "camera_optical_frame"
TF_TOPIC = "/tf"
GRAVITY_FRAME_COUNT = 15
POSE_MARGIN_NS = 200_000_000  # before the first image, and after the last
TUM_DEPTH_UNITS = 5000.0
TUM_LISTS = {InputTopic.RGB: "rgb.txt", InputTopic.DEPTH: "depth.txt"}
SEVEN_SCENES_RATE_HZ = 30
SEVEN_SCENES_FILE = re.compile(r"frame-(\d+)\.(color|depth)\.\w+")
# 7-Scenes is uncalibrated and unregistered; these are the nominal values of its Kinect.
SEVEN_SCENES_INTRINSICS = {
    InputTopic.RGB: Intrinsics(525, 525, 320, 240),
    InputTopic.DEPTH: Intrinsics(585, 585, 320, 240),
}


class ImageFileRecord(NamedTuple):
    time_ns: int
    input_topic: InputTopic
    path: Path


@dataclass(frozen=True)
class IntrinsicsFile:
    """The schema of intrinsics.json."""

    fx: Number
    fy: Number
    cx: Number
    cy: Number
    depth_units_per_metre: Nullable[PositiveNumber] = None
    width: Nullable[Integer] = None
    height: Nullable[Integer] = None


class ImageSequence:
    """A `Recording` of image files. Depth has the values that are in its files."""

    def __init__(
        self,
        directory: Path,
        records: list[ImageFileRecord],
        intrinsics_by_input: dict[InputTopic, Intrinsics],
        depth_units_per_meter: float,
    ) -> None:
        if not records:
            raise InputError(f"{directory}: it lists no image")
        self.name = directory.resolve().name
        self.records = sorted(records)
        self.read_errors: set[str] = set()
        self.topics: dict[str, TopicInfo] = {}
        for input_topic, count in Counter(record.input_topic for record in records).items():
            self.topics[f"/{input_topic}"] = TopicInfo(IMAGE, count)
            if input_topic in intrinsics_by_input:
                self.topics[f"/{CAMERA_INFO_BY_IMAGE[input_topic]}"] = TopicInfo(CAMERA_INFO, count)
        self._directory, self._intrinsics_by_input = directory, intrinsics_by_input
        self._poses: list[PoseRecord] = []
        self._world_frame = ""
        self.depth_units_per_meter = depth_units_per_meter

    def load_poses(self, world_frame: str) -> None:
        """Add the topic /tf, with the poses of the sequence in `world_frame`, whose z axis is turned up."""
        depth_records = [record for record in self.records if record.input_topic is InputTopic.DEPTH]
        if (path := self._directory / TUM_POSE_FILE).is_file():
            poses = sorted(read_tum_poses(path), key=lambda record: record.time_ns)
        else:
            paths = [
                record.path.with_name(f"{record.path.name.partition('.')[0]}.pose.txt") for record in depth_records
            ]
            matrices = [read_pose_matrix(path) if path.is_file() else None for path in paths]
            poses = [
                PoseRecord(record.time_ns, matrix)
                for record, matrix in zip(depth_records, matrices, strict=True)
                if matrix is not None
            ]
        if not poses:
            raise InputError(f"{self._directory}: map_frame needs poses, in {TUM_POSE_FILE} or in frame-N.pose.txt")
        alignment = compute_world_alignment(self._directory, self._sample_posed_frames(depth_records, poses))
        self._poses = [PoseRecord(time_ns, alignment @ pose) for time_ns, pose in poses]
        self._world_frame, self.topics[TF_TOPIC] = world_frame, TopicInfo(TRANSFORMS, len(poses))

    def read_messages(self, topics: Collection[str]) -> Iterator[RecordedMessage]:
        poses = self._iterate_poses() if TF_TOPIC in topics else iter(())
        yield from heapq.merge(poses, self._iterate_images(topics), key=lambda record: record.time_ns)

    def _sample_posed_frames(
        self, depth_records: list[ImageFileRecord], poses: list[PoseRecord]
    ) -> Iterator[tuple[Frame, np.ndarray]]:
        if intrinsics := self._intrinsics_by_input.get(InputTopic.DEPTH):
            for time_ns, _, path in depth_records[:: len(depth_records) // GRAVITY_FRAME_COUNT + 1]:
                with contextlib.suppress(InputError):  # playback reports the file
                    frame = Frame(None, read_depth(path), intrinsics).apply_depth_units(self.depth_units_per_meter)
                    yield frame, min(poses, key=lambda pose: abs(pose.time_ns - time_ns)).world_from_optical

    def _iterate_poses(self) -> Iterator[RecordedMessage]:
        first_ns, last_ns = self.records[0].time_ns, self.records[-1].time_ns
        for time_ns, pose in self._poses:
            if first_ns - POSE_MARGIN_NS <= time_ns <= last_ns + POSE_MARGIN_NS:
                header = create_header(time_ns, self._world_frame)
                message = create_tf_message(header, SEQUENCE_FRAME_ID, pose[:3, :3], tuple(pose[:3, 3]))
                yield RecordedMessage(TF_TOPIC, max(time_ns, first_ns), message)

    def _iterate_images(self, topics: Collection[str]) -> Iterator[RecordedMessage]:
        for time_ns, input_topic, path in self.records:
            image_topic, info_topic = f"/{input_topic}", f"/{CAMERA_INFO_BY_IMAGE[input_topic]}"
            if image_topic not in topics and info_topic not in topics:
                continue
            try:
                pixels = read_rgb(path) if input_topic is InputTopic.RGB else read_depth(path)
            except InputError as error:
                self.read_errors.add(f"skipped {error}")
                continue
            header = create_header(time_ns, SEQUENCE_FRAME_ID)
            if info_topic in topics:
                yield RecordedMessage(
                    info_topic,
                    time_ns,
                    create_camera_info(header, self._intrinsics_by_input[input_topic], get_image_size(pixels)),
                )
            if image_topic in topics:
                yield RecordedMessage(image_topic, time_ns, build_image(create_message, header, pixels))


def open_sequence(directory: Path, depth_units_per_meter: float = 0.0) -> ImageSequence | None:
    """Return the sequence in `directory`, or None if it has neither layout. See `open_recording`."""
    if lists := {
        input_topic: directory / name for input_topic, name in TUM_LISTS.items() if (directory / name).is_file()
    }:
        records = [record for input_topic, path in lists.items() for record in _read_tum_list(input_topic, path)]
        if not (path := directory / "intrinsics.json").is_file():
            logger.warning("%s (fx, fy, cx, cy) is missing, so depth needs --depth-intrinsics FX FY CX CY", path)
            return ImageSequence(directory, records, {}, _select_tum_depth_units(records, depth_units_per_meter))
        document = read_json(path)
        with annotate_file_errors(path):
            calibration = parse_record(IntrinsicsFile, document)
        intrinsics = Intrinsics(calibration.fx, calibration.fy, calibration.cx, calibration.cy)
        units = _select_tum_depth_units(records, depth_units_per_meter, calibration.depth_units_per_metre)
        return ImageSequence(directory, records, dict.fromkeys(lists, intrinsics), units)

    records = []
    for path in directory.iterdir():
        if match := SEVEN_SCENES_FILE.fullmatch(path.name):
            # Times start at 1 s, because a stamp of 0 means that there is none.
            time_ns = NANOSECONDS_PER_SECOND + int(match[1]) * NANOSECONDS_PER_SECOND // SEVEN_SCENES_RATE_HZ
            records.append(ImageFileRecord(time_ns, InputTopic.RGB if match[2] == "color" else InputTopic.DEPTH, path))
    return ImageSequence(directory, records, SEVEN_SCENES_INTRINSICS, 0.0) if records else None


def _select_tum_depth_units(records: list[ImageFileRecord], setting: float, stated: float | None = None) -> float:
    """`stated` is the value in intrinsics.json. It describes 16-bit files, since float files hold meters."""
    if setting:
        return setting
    for record in records:
        with contextlib.suppress(InputError):  # playback reports the file
            if record.input_topic is InputTopic.DEPTH:
                if read_depth(record.path).dtype != np.uint16:
                    break
                if stated is None:
                    logger.warning(
                        "depth is assumed to have %g units per meter, as in TUM RGB-D. Set depth_units_per_metre in "
                        "intrinsics.json, or pass --depth-units-per-metre (1000 for millimeters)",
                        TUM_DEPTH_UNITS,
                    )
                return stated or TUM_DEPTH_UNITS
    return 0.0


def _read_tum_list(input_topic: InputTopic, path: Path) -> Iterator[ImageFileRecord]:
    lines = read_text(path).splitlines()
    with annotate_file_errors(path):
        for line_number, line in enumerate(lines, start=1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            if not (match := re.fullmatch(r"\s*(\d{1,10}(?:\.\d*)?(?:[eE][+-]?0?\d)?)\s+(\S.*?)\s*", line)):
                raise InputError(f"line {line_number} must be seconds and a file name, got '{line}'")
            if float(match[1]) >= 2**31:
                raise InputError(f"line {line_number}: {match[1]} is too large for a time in seconds")
            yield ImageFileRecord(
                int(Decimal(match[1]) * NANOSECONDS_PER_SECOND), input_topic, path.parent / match[2].replace("\\", "/")
            )
