"""TF lookups relative to one camera's optical frame, and the frame in which its 3D boxes are published."""

from dataclasses import dataclass

import numpy as np

from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.geometry.transforms import BODY_FROM_OPTICAL, IDENTITY_TRANSFORM
from yonod_ros.sensors.camera_model import CameraModel
from yonod_ros.sensors.frame_axes import resembles_body_axes
from yonod_ros.sensors.transform_buffer import TransformBuffer


@dataclass(frozen=True)
class TargetTransform:
    """A frame in which 3D boxes are published."""

    frame_id: str
    target_from_optical: np.ndarray  # (4, 4)


class CameraTransforms:
    """A view of `buffer` for `camera`. `optical_frame`, if not empty, replaces the camera's own frame name."""

    def __init__(self, buffer: TransformBuffer, camera: CameraModel, optical_frame: str) -> None:
        self.camera = camera
        self.frame_id = optical_frame.lstrip("/") or camera.frame_id
        self.frame_from_optical = (
            BODY_FROM_OPTICAL if camera.has_body_axes and not optical_frame else IDENTITY_TRANSFORM
        )
        self._buffer, self._has_stated_axes = buffer, bool(optical_frame) or camera.has_body_axes

    def is_plausible_up(self, up: Vector) -> bool:
        """Return False if the unit vector `up`, in the optical frame, suggests that the frame has body axes."""
        return self._has_stated_axes or not resembles_body_axes(up)

    def lookup_optical_from(
        self, source_frame: str, stamp: float | None, source_stamp: float | None = None
    ) -> np.ndarray | None:
        """Return the (4, 4) transform from `source_frame` to the optical frame. See `TransformBuffer`."""
        transform = self._buffer.lookup_transform(self.frame_id, source_frame.lstrip("/"), stamp, source_stamp)
        return None if transform is None else self.frame_from_optical.T @ transform

    def lookup_target(self, target_frame: str, stamp: float | None) -> TargetTransform | None:
        """Return the transform to `target_frame` (empty for the camera's own) at `stamp`, or None if TF lacks it."""
        if not target_frame:
            return self.get_camera_target()
        optical_from_target = self.lookup_optical_from(target_frame, stamp)
        return (
            None if optical_from_target is None else TargetTransform(target_frame, np.linalg.inv(optical_from_target))
        )

    def lookup_pose(self, fixed_frame: str, stamp: float | None) -> np.ndarray | None:
        """Return the (4, 4) transform from the optical frame to `fixed_frame`, or None if that is empty or unknown."""
        target = self.lookup_target(fixed_frame, stamp) if fixed_frame else None
        return target.target_from_optical if target else None

    def get_camera_target(self) -> TargetTransform:
        """Return the transform to the camera's own TF frame."""
        return TargetTransform(self.frame_id, self.frame_from_optical)

    def is_static(self, other_frame: str) -> bool:
        """Return whether only static transforms connect the camera to `other_frame`."""
        return self._buffer.is_static(self.frame_id, other_frame)

    def is_lagging(self, other_frame: str | None, stamp: float | None) -> bool:
        """Return whether the transform to `other_frame` (None for the TF root) has yet to arrive for `stamp`."""
        other_frame = self._buffer.find_root(self.frame_id) if other_frame is None else other_frame
        return bool(other_frame and stamp and self._buffer.is_lagging(self.frame_id, other_frame, stamp))
