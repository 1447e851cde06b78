"""Creates and serializes ROS 2 messages without a ROS installation, through rosbags."""

import array
import functools
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Intrinsics, Size
from yonod_ros.core.geometry.quaternions import convert_to_quaternion
from yonod_ros.messages.builders import build_image
from yonod_ros.messages.definitions import DEFINITIONS
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import CAMERA_INFO, NANOSECONDS_PER_SECOND, TRANSFORMS, Header, Message


@functools.cache
def load_typestore() -> Typestore:
    """Return the message types of Jazzy, with those of `definitions.py`."""
    store = get_typestore(Stores.ROS2_JAZZY)
    types = {}
    for name, fields in DEFINITIONS.items():
        types.update(get_types_from_msg(fields, name))
    store.register(types)
    return store


def create_message(type_name: str, /, **fields: Any) -> Message:
    """The `MessageFactory` for bags: return a rosbags message of `type_name` with `fields`."""
    if isinstance(fields.get("data"), array.array):
        fields["data"] = np.frombuffer(fields["data"], np.uint8)
    return load_typestore().types[type_name](**fields)


def serialize_message(message: Message) -> bytes:
    """Return `message` in CDR."""
    return bytes(load_typestore().serialize_cdr(message, message.__msgtype__))


def create_header(time_ns: int, frame_id: str) -> Message:
    """Return a Header for `time_ns`, in nanoseconds, and `frame_id`."""
    seconds, nanoseconds = divmod(time_ns, NANOSECONDS_PER_SECOND)
    return create_message(
        "std_msgs/msg/Header",
        stamp=create_message("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds),
        frame_id=frame_id,
    )


def create_camera_info(header: Header, intrinsics: Intrinsics, size: Size) -> Message:
    """Return the CameraInfo of an undistorted image of `size` with `intrinsics`."""
    return create_message(
        CAMERA_INFO,
        header=header,
        width=size[0],
        height=size[1],
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=intrinsics.to_matrix().ravel(),
        r=np.eye(3).ravel(),
        p=(intrinsics.to_matrix() @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=create_message(
            "sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
        ),
    )


def create_frame_messages(
    header: Header, frame: Frame, depth_header: Header | None = None
) -> dict[InputTopic, Message]:
    """Return the messages that a driver publishes for `frame`, which must have both images."""
    assert frame.rgb is not None and frame.depth is not None and frame.intrinsics is not None
    return {
        InputTopic.RGB_INFO: create_camera_info(header, frame.intrinsics, frame.size),
        InputTopic.DEPTH_INFO: create_camera_info(depth_header or header, frame.intrinsics, frame.size),
        InputTopic.RGB: build_image(create_message, header, frame.rgb),
        InputTopic.DEPTH: build_image(create_message, depth_header or header, (frame.depth * 1000).astype(np.uint16)),
    }


def create_tf_message(
    parent_header: Header, child_frame_id: str, rotation: np.ndarray, translation: tuple[float, ...] = (0, 0, 0)
) -> Message:
    """Return a TFMessage with the child's `rotation` (3, 3) and `translation` (meters) in the parent frame."""
    quaternion = dict(zip("xyzw", convert_to_quaternion(rotation), strict=True))
    vector = dict(zip("xyz", map(float, translation), strict=True))
    pose = create_message(
        "geometry_msgs/msg/Transform",
        translation=create_message("geometry_msgs/msg/Vector3", **vector),
        rotation=create_message("geometry_msgs/msg/Quaternion", **quaternion),
    )
    stamped = create_message(
        "geometry_msgs/msg/TransformStamped",
        header=parent_header,
        child_frame_id=child_frame_id,
        transform=pose,
    )
    return create_message(TRANSFORMS, transforms=[stamped])
