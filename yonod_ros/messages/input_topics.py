"""The topics that a camera and its robot supply."""

from enum import StrEnum
from typing import NamedTuple

from yonod_ros.core.settings import Settings
from yonod_ros.messages.types import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    ILLUMINANCE,
    IMAGE,
    IMU,
    POINT_CLOUD,
    TRANSFORMS,
    Message,
)


class InputTopic(StrEnum):
    """An input of the node. The value is its topic name before remapping."""

    RGB = "rgb/image"
    RGB_INFO = "rgb/camera_info"
    DEPTH = "depth/image"
    DEPTH_INFO = "depth/camera_info"
    POINTS = "points"
    IMU = "imu"
    ILLUMINANCE = "illuminance"
    TF = "/tf"
    TF_STATIC = "/tf_static"


IMAGE_INPUTS = (InputTopic.RGB, InputTopic.DEPTH, InputTopic.POINTS)
CAMERA_INFO_BY_IMAGE = {InputTopic.RGB: InputTopic.RGB_INFO, InputTopic.DEPTH: InputTopic.DEPTH_INFO}
TRANSPORT_SUFFIXES = {InputTopic.RGB: "compressed", InputTopic.DEPTH: "compressedDepth"}
# The command-line option that names each input's topic in a recording.
TOPIC_OPTIONS = {
    InputTopic.RGB: "--rgb",
    InputTopic.DEPTH: "--depth",
    InputTopic.POINTS: "--points",
    InputTopic.RGB_INFO: "--rgb-info",
    InputTopic.DEPTH_INFO: "--depth-info",
    InputTopic.IMU: "--imu",
    InputTopic.ILLUMINANCE: "--illuminance",
    InputTopic.TF: "--tf",
    InputTopic.TF_STATIC: "--tf-static",
}
MESSAGE_TYPES: dict[InputTopic, tuple[str, ...]] = {
    InputTopic.RGB: (IMAGE, COMPRESSED_IMAGE),
    InputTopic.RGB_INFO: (CAMERA_INFO,),
    InputTopic.DEPTH: (IMAGE, COMPRESSED_IMAGE),
    InputTopic.DEPTH_INFO: (CAMERA_INFO,),
    InputTopic.POINTS: (POINT_CLOUD,),
    InputTopic.IMU: (IMU,),
    InputTopic.ILLUMINANCE: (ILLUMINANCE,),
    InputTopic.TF: (TRANSFORMS,),
    InputTopic.TF_STATIC: (TRANSFORMS,),
}


def list_unused_inputs(settings: Settings) -> list[InputTopic]:
    """Return the inputs that `settings` make unnecessary, and that must therefore not be subscribed to."""
    usage = {
        InputTopic.RGB: settings.rgb_enabled,
        InputTopic.ILLUMINANCE: settings.night_source == "illuminance",
        InputTopic.IMU: settings.up_source in ("auto", "imu"),
    }
    return [input_topic for input_topic, is_used in usage.items() if not is_used]


class ReceivedMessage(NamedTuple):
    """A message on one of the inputs."""

    input_topic: InputTopic
    message: Message
    arrival_time: float  # seconds, on the receiver's clock


class RecordedEvent(NamedTuple):
    """A message on one of the inputs, with its time in a recording."""

    seconds: float  # from the start of the recording; never steps back
    time_ns: int
    input_topic: InputTopic
    message: Message
