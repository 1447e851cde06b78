"""The names of the ROS message types in use, and protocols for the fields that are read from them."""

from typing import Any, Protocol

type Message = Any  # any ROS 2 message, from rclpy or rosbags; neither library has a common base class

NANOSECONDS_PER_SECOND = 1_000_000_000

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
IMU = "sensor_msgs/msg/Imu"
ILLUMINANCE = "sensor_msgs/msg/Illuminance"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
DETECTIONS = "vision_msgs/msg/Detection2DArray"
DETECTIONS_3D = "vision_msgs/msg/Detection3DArray"
POSE_WITH_COVARIANCE = "geometry_msgs/msg/PoseWithCovariance"
LABEL_INFO = "vision_msgs/msg/LabelInfo"
STRING = "std_msgs/msg/String"


class Time(Protocol):
    """builtin_interfaces/Time."""

    sec: int
    nanosec: int


class Header(Protocol):
    """std_msgs/Header."""

    stamp: Time
    frame_id: str


class ImageMessage(Protocol):
    """sensor_msgs/Image."""

    header: Header
    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: Any  # array.array in rclpy, and np.ndarray in rosbags


class CompressedImageMessage(Protocol):
    """sensor_msgs/CompressedImage."""

    header: Header
    format: str
    data: Any


def get_timestamp(header: Header) -> float | None:
    """Return the stamp of `header` in seconds, or None if the driver left it at zero."""
    return float(header.stamp.sec + header.stamp.nanosec * 1e-9) or None


def get_frame_id(header: Header) -> str:
    """Return the frame of `header` without the leading slash that ROS 1 drivers add."""
    return str(header.frame_id).lstrip("/")
