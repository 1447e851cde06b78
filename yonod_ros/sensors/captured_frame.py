"""The records that `FrameAssembler` produces."""

from dataclasses import dataclass

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Vector
from yonod_ros.messages.types import Header
from yonod_ros.sensors.calibration import DepthRegistration
from yonod_ros.sensors.camera_model import CameraModel


@dataclass(frozen=True)
class CapturedFrame:
    """A frame, with the metadata of the messages that it was assembled from."""

    frame: Frame  # with its up vector, if it has depth
    header: Header  # of the source image, which in CPPM is the color one
    frame_id: str  # of the camera in whose pixels the boxes will be
    camera: CameraModel  # that camera
    arrival_time: float  # of its last message, on the caller's clock
    start_time: float  # `time.perf_counter()` when its assembly started
    up_source: str | None = None


@dataclass(frozen=True)
class UnregisteredDepth:
    """The depth image that belongs to a frame that was detected in color alone. Any thread may register it."""

    pixels: np.ndarray
    registration: DepthRegistration
    up: Vector | None  # None if it must be estimated

    def create_frame(self, stamp: float) -> Frame:
        """Return the depth as a frame at `stamp`, on the pixel grid of the color image."""
        frame = self.registration.create_frame(None, self.pixels, stamp)
        return frame.replace_up(self.up) if self.up else frame
