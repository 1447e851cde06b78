"""Reads the camera poses of image sequences."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, read_text
from yonod_ros.core.frame import Frame, normalize_up_vector
from yonod_ros.core.geometry.quaternions import convert_to_matrix
from yonod_ros.messages.types import NANOSECONDS_PER_SECOND
from yonod_ros.sensors.gravity_estimation import GravityEstimator

TUM_POSE_FILE = "groundtruth.txt"
GRAVITY_FILE = "gravity-direction.txt"
MIN_LEVEL_COSINE = 0.985  # within 10 degrees of the estimate, a world's z axis is trusted to point up


class PoseRecord(NamedTuple):
    time_ns: int
    world_from_optical: np.ndarray  # (4, 4)


def read_tum_poses(path: Path) -> list[PoseRecord]:
    """Read the file `path`, whose lines are seconds, x, y, z, and a quaternion's x, y, z, w."""
    rows, poses = _read_numbers(path), []
    with annotate_file_errors(path):
        if rows.shape[1] != 8:
            raise InputError(f"each line must have 8 numbers (seconds, position, quaternion), got {rows.shape[1]}")
        rows = rows[np.isfinite(rows).all(1) & rows[:, 4:].any(1)]
        for row, rotation in zip(rows, map(convert_to_matrix, rows[:, 4:]), strict=True):
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = rotation, row[1:4]
            poses.append(PoseRecord(round(row[0] * NANOSECONDS_PER_SECOND), pose))
    return poses


def read_pose_matrix(path: Path) -> np.ndarray | None:
    """Read the (4, 4) camera-to-world matrix in `path`, or return None if it marks a frame in which tracking failed."""
    if (pose := _read_numbers(path)).shape != (4, 4):
        raise InputError(f"{path}: expected a 4x4 matrix, got {pose.shape[0]}x{pose.shape[1]}")
    return pose if np.isfinite(pose).all() and abs(np.linalg.det(pose[:3, :3]) - 1) < 0.1 else None


def compute_world_alignment(directory: Path, posed_frames: Iterable[tuple[Frame, np.ndarray]]) -> np.ndarray:
    """Return the (4, 4) rotation that turns the z axis of a sequence's world up.

    The direction is that of the gravity file in `directory`, or else is estimated from `posed_frames`.
    """
    alignment = np.eye(4)
    if (path := directory / GRAVITY_FILE).is_file():
        down = _read_numbers(path).ravel()
        with annotate_file_errors(path):
            up = normalize_up_vector((-down).tolist())
    else:
        estimates = [pose[:3, :3] @ GravityEstimator().estimate_up(frame) for frame, pose in posed_frames]
        if not estimates or (up := normalize_up_vector(np.median(estimates, 0).tolist()))[2] > MIN_LEVEL_COSINE:
            return alignment
    x, y, z = np.divide(up, np.linalg.norm(up))
    alignment[:3, :3] = convert_to_matrix((y, -x, 0, 1 + z) if z > -0.999999 else (1, 0, 0, 0))  # the shortest turn
    return alignment


def _read_numbers(path: Path) -> np.ndarray:
    lines = read_text(path).replace(",", " ").splitlines()
    with annotate_file_errors(path), warnings.catch_warnings(action="ignore"):  # about an empty file
        return np.loadtxt(lines, ndmin=2)
