"""Decides whether an image's TF frame has optical axes, as REP 103 requires, or body axes, as in Gazebo by default."""

import logging
from dataclasses import replace

from yonod_ros.core.geometry.camera import Vector
from yonod_ros.sensors.camera_model import CameraModel
from yonod_ros.sensors.config import CalibrationConfig
from yonod_ros.sensors.transform_buffer import TransformBuffer

logger = logging.getLogger(__name__)

# With body axes, an upright camera's up vector has no y component, and its z component is the cosine of the pitch.
MAX_BODY_UP_Y = 0.35
MIN_BODY_UP_Z = 0.5
MIN_UNNAMED_BODY_UP_Z = 0.2  # for a frame that is not named as optical; that is 78 degrees down
MAX_FRAME_COUNT = 16


class FrameAxesResolver:
    """Judges each frame once, by its name and by its first orientation in TF."""

    def __init__(self, buffer: TransformBuffer) -> None:
        self._buffer = buffer
        self._has_body_axes: dict[str, bool] = {}

    def resolve_axes(self, camera: CameraModel, config: CalibrationConfig) -> CameraModel:
        """Return `camera`, with `has_body_axes` set if TF shows that its frame has those."""
        frame_id = camera.frame_id
        if camera.has_body_axes or config.optical_frame or "optical" in frame_id.lower():
            return camera
        if frame_id not in self._has_body_axes and len(self._has_body_axes) < MAX_FRAME_COUNT:
            self._judge_frame(frame_id, config)
        return replace(camera, has_body_axes=True) if self._has_body_axes.get(frame_id) else camera

    def _judge_frame(self, frame_id: str, config: CalibrationConfig) -> None:
        for level_frame in config.level_frames:
            if (transform := self._buffer.lookup_transform(frame_id, level_frame.lstrip("/"), None)) is not None:
                x, y, z = transform[:3, 2].tolist()
                self._has_body_axes[frame_id] = resembles_body_axes((x, y, z), MIN_UNNAMED_BODY_UP_Z)
                if self._has_body_axes[frame_id]:
                    logger.info(
                        "'%s' is read as a frame with body axes (x forward, z up). If its z axis is the viewing "
                        "direction, set optical_frame to its name",
                        frame_id,
                    )
                return


def resembles_body_axes(up: Vector, min_up_z: float = MIN_BODY_UP_Z) -> bool:
    """Return whether the unit vector `up` is that of an upright camera in a frame with body axes.

    In an optical frame, it would mean that the camera looks at the ceiling, or looks upwards from its side.
    """
    return abs(up[1]) < MAX_BODY_UP_Y and up[2] > min_up_z and (up[2] > MIN_BODY_UP_Z or up[0] < 0)


def format_axes_advice(frame_id: str, up_source: str) -> str:
    """Return the message for a `frame_id` that is read as optical, but has body axes according to `up_source`."""
    return (
        f"up lies along the viewing axis, so '{frame_id}' is probably not an optical frame. "
        f"Correct its rotation or set optical_frame, or set up_source:={up_source} if the camera does look upwards"
    )
