"""3D boxes for RViz."""

from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from yonod_ros.core.result import Detection3D
from yonod_ros.messages.builders import build_pose
from yonod_ros.ros.message_classes import create_rclpy_message
from yonod_ros.visualization.drawing import BOX_EDGES, get_class_color

LINE_WIDTH_M, TEXT_HEIGHT_M = 0.015, 0.12
ARROW_SCALE = Vector3(x=0.03, y=0.08, z=0.1)  # the shaft's and the head's diameter, and the head's length
LIFETIME_FRAMES, MIN_LIFETIME_S = 3, 1.0  # markers expire when the node stops or loses depth


def build_marker_array(header: Header, detections_3d: Sequence[Detection3D], rate_hz: float | None) -> MarkerArray:
    """Return a wireframe and a label for each of `detections_3d`, and an arrow for its velocity.

    The array deletes the previous one. The markers expire after a few frames at `rate_hz`, or never if that is None.
    """
    seconds = 0 if rate_hz is None else max(MIN_LIFETIME_S, LIFETIME_FRAMES / rate_hz if rate_hz else 0)
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for index, detection in enumerate(detections_3d):
        box = detection.box
        red, green, blue = (value / 255 for value in get_class_color(detection.label))
        common = {
            "header": header,
            "id": index,
            "color": ColorRGBA(r=red, g=green, b=blue, a=1.0),
            "lifetime": Duration(sec=int(seconds), nanosec=int(seconds % 1 * 1e9)),
        }
        ends = [Point(x=x, y=y, z=z) for x, y, z in (BOX_EDGES * box.size).reshape(-1, 3).tolist()]
        pose = build_pose(create_rclpy_message, box.center, box.orientation)
        markers.append(
            Marker(ns="boxes", type=Marker.LINE_LIST, pose=pose, scale=Vector3(x=LINE_WIDTH_M), points=ends, **common)
        )
        label_position = np.array(box.rotation)[:, 2] * (box.size[2] / 2 + TEXT_HEIGHT_M) + box.center
        text = f"{detection.label}#{detection.id}" if detection.id else detection.label  # RViz draws a space very wide
        markers.append(
            Marker(
                ns="labels",
                type=Marker.TEXT_VIEW_FACING,
                pose=build_pose(create_rclpy_message, label_position),
                scale=Vector3(z=TEXT_HEIGHT_M),
                text=text,
                **common,
            )
        )
        if detection.velocity:
            arrow = [Point(x=x, y=y, z=z) for x, y, z in (box.center, np.add(box.center, detection.velocity).tolist())]
            markers.append(Marker(ns="velocities", type=Marker.ARROW, scale=ARROW_SCALE, points=arrow, **common))
    return MarkerArray(markers=markers)
