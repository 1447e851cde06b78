"""The pipeline's output."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.geometry.quaternions import convert_to_quaternion
from yonod_ros.core.geometry.view import View


@dataclass(frozen=True)
class Box3D:
    """A gravity-aligned 3D box, in meters."""

    center: Vector
    size: Vector  # along the box's axes: length, width and height
    rotation: tuple[Vector, ...]  # 3x3, row by row. Its columns are the box's axes; the last points up
    standard_deviations: tuple[float, ...]  # along those axes in meters, then about them in radians

    @classmethod
    def from_arrays(
        cls, centers: np.ndarray, sizes: np.ndarray, rotations: np.ndarray, standard_deviations: np.ndarray
    ) -> list[Self]:
        """Build N boxes from `centers` (N, 3), `sizes` (N, 3), `rotations` (N, 3, 3), `standard_deviations` (N, 6)."""
        rows = zip(centers.tolist(), sizes.tolist(), rotations.tolist(), standard_deviations.tolist(), strict=True)
        return [
            cls(tuple(center), tuple(size), tuple(map(tuple, rotation)), tuple(deviations))
            for center, size, rotation, deviations in rows
        ]

    @property
    def orientation(self) -> tuple[float, ...]:
        """The rotation as a quaternion: x, y, z, w."""
        return convert_to_quaternion(self.rotation)

    @property
    def covariance(self) -> np.ndarray:
        """(6, 6), of the position and then of the rotation about the axes of the box's parent frame."""
        scaled_axes = np.kron(np.eye(2), self.rotation) * self.standard_deviations
        return scaled_axes @ scaled_axes.T

    def apply_transform(self, target_from_source: np.ndarray) -> Self:
        """Return the box in another frame, given the (4, 4) rigid transform `target_from_source`."""
        rotation, translation = target_from_source[:3, :3], target_from_source[:3, 3]
        x, y, z = (rotation @ self.center + translation).tolist()
        return replace(self, center=(x, y, z), rotation=tuple(map(tuple, (rotation @ self.rotation).tolist())))


@dataclass(frozen=True)
class Detection:
    """One object in one frame."""

    label: str
    score: float
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels of the source image
    id: str = ""  # constant for one object from frame to frame; empty without tracking
    box_3d: Box3D | None = None  # in the optical frame
    velocity: Vector | None = None  # in m/s relative to the fixed frame, along the optical axes
    points: np.ndarray | None = field(default=None, repr=False, compare=False)  # (N, 3) on its surface, for the map

    def to_json(self) -> dict[str, Any]:
        """Return the detection as it appears in JSON output, with rounded numbers."""
        fields = {"label": self.label, "score": round(self.score, 4), "box": _round_values(self.box, 1)}
        if self.id:
            fields["id"] = self.id
        if box := self.box_3d:
            fields |= {"center": _round_values(box.center, 3), "size": _round_values(box.size, 3)}
            fields["orientation"] = _round_values(box.orientation, 4)
        if self.velocity:
            fields["velocity"] = _round_values(self.velocity, 2)
        return fields


class Detection3D(NamedTuple):
    """An object in a target frame. It need not be in the image, since a peer may have reported it."""

    label: str
    score: float
    id: str  # empty without tracking, or if only peers report the object
    box: Box3D
    velocity: Vector | None = None


class EncodedImage(Protocol):
    """The network's input, which stays on its device until it is requested."""

    def to_numpy(self) -> np.ndarray:
        """Return the image as (H, W, 3) uint8."""


@dataclass(frozen=True)
class Result:
    """The detections in one frame, with the modality that was used and the reason for it."""

    stamp: float | None
    modality: Modality
    reason: str
    detections: list[Detection]
    up_source: str | None = None  # None when depth was not used
    network_input: EncodedImage | None = field(default=None, repr=False, compare=False)
    # (H, W) uint8, if the model has masks: k on the pixels of detections[k - 1], and 0 elsewhere
    masks: np.ndarray | None = field(default=None, repr=False, compare=False)
    up: Vector | None = field(default=None, repr=False, compare=False)
    # Candidates below the score threshold, for fusion and scoring. Empty unless the pipeline is asked for them.
    low_score_detections: list[Detection] = field(default_factory=list, repr=False, compare=False)
    # (N, labels), from a dense network: one row for each of `detections`, then for each of `low_score_detections`
    logits: np.ndarray | None = field(default=None, repr=False, compare=False)
    view: View | None = field(default=None, repr=False, compare=False)  # of `network_input`, unless it is the source's
    camera_height: float | None = field(default=None, repr=False, compare=False)  # above the floor, with 3D boxes

    def to_json(self) -> dict[str, Any]:
        """Return the result as one line of detections.jsonl holds it."""
        return {
            "stamp": self.stamp or 0.0,
            "modality": self.modality.value,
            "reason": self.reason,
            "detections": [detection.to_json() for detection in self.detections],
        }


def _round_values(values: Iterable[float], digit_count: int) -> list[float]:
    return [round(value, digit_count) for value in values]
