"""Builds ROS messages, for rclpy and for bags.

Each function takes a `MessageFactory`, which is called as `create_message("pkg/msg/Type", **fields)`. Every field is
passed, and floats are Python floats: rosbags has no defaults, and rclpy silently corrupts an int in a float field.
"""

import array
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from yonod_ros.core.result import Detection, Detection3D
from yonod_ros.messages.types import (
    DETECTIONS,
    DETECTIONS_3D,
    IMAGE,
    LABEL_INFO,
    POSE_WITH_COVARIANCE,
    Header,
    Message,
    Time,
)

type MessageFactory = Callable[..., Message]

_ENCODING_BY_DTYPE = {"uint8": "mono8", "uint16": "16UC1", "float32": "32FC1"}


def build_header(create_message: MessageFactory, stamp: Time, frame_id: str) -> Message:
    """Return a std_msgs/Header with a copy of `stamp`."""
    time = create_message("builtin_interfaces/msg/Time", sec=stamp.sec, nanosec=stamp.nanosec)
    return create_message("std_msgs/msg/Header", stamp=time, frame_id=frame_id)


def build_detection_array(create_message: MessageFactory, header: Header, detections: Sequence[Detection]) -> Message:
    """Return a Detection2DArray of `detections`. `header` is that of the source image."""
    identity_pose = create_message(
        POSE_WITH_COVARIANCE, pose=build_pose(create_message, (0, 0, 0)), covariance=np.zeros(36)
    )
    return create_message(
        DETECTIONS,
        header=header,
        detections=[_build_detection(create_message, header, detection, identity_pose) for detection in detections],
    )


def build_detection_3d_array(
    create_message: MessageFactory, header: Header, detections_3d: Sequence[Detection3D]
) -> Message:
    """Return a Detection3DArray of `detections_3d`, whose boxes are in the frame of `header`."""
    detections = []
    for detection in detections_3d:
        box = detection.box
        center, (x, y, z) = build_pose(create_message, box.center, box.orientation), box.size
        pose_with_covariance = create_message(POSE_WITH_COVARIANCE, pose=center, covariance=box.covariance.ravel())
        size = create_message("geometry_msgs/msg/Vector3", x=x, y=y, z=z)
        bbox = create_message("vision_msgs/msg/BoundingBox3D", center=center, size=size)
        results = [_build_hypothesis(create_message, detection, pose_with_covariance)]
        detections.append(
            create_message("vision_msgs/msg/Detection3D", header=header, results=results, bbox=bbox, id=detection.id)
        )
    return create_message(DETECTIONS_3D, header=header, detections=detections)


def build_pose(
    create_message: MessageFactory, position: Iterable[float], orientation: Iterable[float] = (0, 0, 0, 1)
) -> Message:
    """Return a Pose from `position` (x, y, z in meters) and the quaternion `orientation` (x, y, z, w)."""
    return create_message(
        "geometry_msgs/msg/Pose",
        position=create_message("geometry_msgs/msg/Point", **dict(zip("xyz", map(float, position), strict=True))),
        orientation=create_message(
            "geometry_msgs/msg/Quaternion", **dict(zip("xyzw", map(float, orientation), strict=True))
        ),
    )


def build_label_info(
    create_message: MessageFactory, header: Header, labels: Sequence[str], threshold: float
) -> Message:
    """Return a LabelInfo that maps class indices to `labels`, with the score `threshold`."""
    classes = [
        create_message("vision_msgs/msg/VisionClass", class_id=index, class_name=name)
        for index, name in enumerate(labels)
    ]
    return create_message(LABEL_INFO, header=header, class_map=classes, threshold=float(threshold))


def build_image(create_message: MessageFactory, header: Header, pixels: np.ndarray) -> Message:
    """Return an Image of `pixels`: (H, W, 3) RGB, (H, W) uint8 masks, or (H, W) uint16 or float32 depth."""
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())  # rclpy assigns this type without a per-byte conversion
    encoding = "rgb8" if pixels.ndim == 3 else _ENCODING_BY_DTYPE[pixels.dtype.name]
    return create_message(
        IMAGE,
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=0,
        step=len(data) // height,
        data=data,
    )


def _build_detection(
    create_message: MessageFactory, header: Header, detection: Detection, identity_pose: Message
) -> Message:
    x1, y1, x2, y2 = map(float, detection.box)
    position = create_message("vision_msgs/msg/Point2D", x=(x1 + x2) / 2, y=(y1 + y2) / 2)
    center = create_message("vision_msgs/msg/Pose2D", position=position, theta=0.0)
    box = create_message("vision_msgs/msg/BoundingBox2D", center=center, size_x=x2 - x1, size_y=y2 - y1)
    results = [_build_hypothesis(create_message, detection, identity_pose)]
    return create_message("vision_msgs/msg/Detection2D", header=header, results=results, bbox=box, id=detection.id)


def _build_hypothesis(
    create_message: MessageFactory, detection: Detection | Detection3D, pose_with_covariance: Message
) -> Message:
    hypothesis = create_message(
        "vision_msgs/msg/ObjectHypothesis", class_id=detection.label, score=float(detection.score)
    )
    return create_message("vision_msgs/msg/ObjectHypothesisWithPose", hypothesis=hypothesis, pose=pose_with_covariance)
