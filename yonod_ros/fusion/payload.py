"""Serializes one frame's instances. docs/cooperation.md gives the layout."""

import math
import struct
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import INPUT_MODALITIES
from yonod_ros.core.geometry.boxes_3d import SIZE
from yonod_ros.core.geometry.quaternions import convert_to_matrix, convert_to_quaternion
from yonod_ros.fusion.instances import MAX_INSTANCE_COUNT, MODEL_ID_BYTES, BoxArrays3D, Instances

MAGIC, PAYLOAD_VERSION = b"YOI", 1
MAX_PAYLOAD_BYTES = 3800  # so that it is within 4,096 with the headers of the message, DDS, UDP, IP and Ethernet
FEATURE_STEP = 1 / 8
MAX_DISTANCE_M, MAX_EXTENT_M, MIN_EXTENT_M = 100, 20, 0.01
MAX_NAME_LENGTH = 255
_HEADER = struct.Struct(f"<3sBd{MODEL_ID_BYTES}s4fBBB")
_NAME_TERMINATOR = "\0"


class InstanceMessage(NamedTuple):
    instances: Instances
    stamp: float  # the image's, in seconds
    frame_id: str  # the camera's in TF
    pose: np.ndarray  # (4, 4), from the camera's gravity-aligned frame to `frame_id`


def serialize_payload(message: InstanceMessage) -> bytes:
    """Return `message` as bytes. If long names leave no room for all instances, the lowest scores are omitted."""
    if len(message.frame_id) > MAX_NAME_LENGTH:
        raise InputError(f"the camera's frame_id has more than {MAX_NAME_LENGTH} characters")
    keep_indices = np.flatnonzero(_is_plausible(message.instances.objects))
    while len(payload := _serialize_rows(message, keep_indices)) > MAX_PAYLOAD_BYTES:
        keep_indices = keep_indices[:-1]
    return payload


def _serialize_rows(message: InstanceMessage, keep_indices: np.ndarray) -> bytes:
    instances = message.instances
    objects = message.instances.objects.select_rows(keep_indices)
    count = len(keep_indices)
    rows = np.empty(count, _get_row_dtype(feature_count := instances.features.shape[1]))
    names, rows["label"] = np.unique(objects.labels, return_inverse=True)
    rows["score"], rows["box"], rows["spread"] = objects.scores, objects.boxes, objects.standard_deviations
    rows["feature"] = np.rint(instances.features[keep_indices] / FEATURE_STEP).clip(-127, 127)
    quaternion = convert_to_quaternion(message.pose[:3, :3])
    modality = INPUT_MODALITIES.index(instances.modality)
    header = _HEADER.pack(
        MAGIC, PAYLOAD_VERSION, message.stamp, instances.model_id, *quaternion, modality, count, feature_count
    )
    return header + rows.tobytes() + "".join(name + _NAME_TERMINATOR for name in (message.frame_id, *names)).encode()


def deserialize_payload(payload: bytes) -> InstanceMessage:
    """Parse `payload`, or raise an `InputError` if any part of it is invalid."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InputError(f"its message is longer than {MAX_PAYLOAD_BYTES} bytes")
    if len(payload) <= len(MAGIC) or not payload.startswith(MAGIC):
        raise InputError("its message holds no instances of yonod")
    if payload[len(MAGIC)] != PAYLOAD_VERSION:
        raise InputError(f"its message is of version {payload[len(MAGIC)]}, and this release reads {PAYLOAD_VERSION}")
    try:
        return _parse_payload(payload)
    except (struct.error, ValueError, IndexError) as error:
        raise InputError(f"its message is damaged ({error})") from error


def _parse_payload(payload: bytes) -> InstanceMessage:
    _, _, stamp, model_id, *quaternion, modality, count, feature_count = _HEADER.unpack_from(payload)
    rows = np.frombuffer(payload, _get_row_dtype(feature_count), count, _HEADER.size)
    frame_id, *names, rest = payload[_HEADER.size + rows.nbytes :].decode().split(_NAME_TERMINATOR)
    scores, boxes, deviations = (rows[name].astype(np.float32) for name in ("score", "box", "spread"))
    objects = BoxArrays3D(np.array(names, str)[rows["label"]], scores, boxes, deviations)
    if rest or not all(names) or len(frame_id) > MAX_NAME_LENGTH:
        raise ValueError("a name is cut, empty or too long")
    if not (count <= MAX_INSTANCE_COUNT and np.isfinite([stamp, *quaternion]).all() and _is_plausible(objects).all()):
        raise ValueError("a number is out of range")
    pose = np.eye(4)
    pose[:3, :3] = convert_to_matrix(quaternion)
    features = rows["feature"] * np.float32(FEATURE_STEP)
    return InstanceMessage(Instances(objects, features, INPUT_MODALITIES[modality], model_id), stamp, frame_id, pose)


def read_payload_stamp(payload: bytes) -> float:
    """Return the stamp of `payload` without parsing the rest, or NaN if it has none."""
    return _HEADER.unpack_from(payload)[2] if len(payload) >= _HEADER.size else math.nan


def _is_plausible(objects: BoxArrays3D) -> np.ndarray:
    """Return an (N,) mask. An enormous box would absorb the robot's own boxes."""
    boxes, scores, deviations = objects.boxes, objects.scores, objects.standard_deviations
    checks = (
        (scores > 0) & (scores <= 1),
        np.abs(boxes) <= MAX_DISTANCE_M,
        (boxes[:, SIZE] >= MIN_EXTENT_M) & (boxes[:, SIZE] <= MAX_EXTENT_M),
        (deviations >= MIN_EXTENT_M) & (deviations <= MAX_DISTANCE_M),
    )
    return np.asarray(np.column_stack(checks).all(1))


def _get_row_dtype(feature_count: int) -> np.dtype:
    return np.dtype(
        [
            ("label", "u1"),
            ("score", "<f2"),
            ("box", "<f2", 7),
            ("spread", "<f2", 4),
            ("feature", "i1", (feature_count,)),
        ]
    )
