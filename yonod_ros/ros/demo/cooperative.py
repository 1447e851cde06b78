"""A fixed camera and a robot as two nodes over DDS, in a simulated room. It prints and records the fused boxes."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from std_msgs.msg import UInt8MultiArray
from vision_msgs.msg import Detection3DArray

from yonod_ros.core.geometry.quaternions import convert_to_matrix
from yonod_ros.core.outputs import write_atomically
from yonod_ros.core.settings import INSTANCES_TOPIC
from yonod_ros.data.simulation.living_room import ROBOT_VIEW_COUNT, WALL_CAMERA, create_robot_camera, render_living_room
from yonod_ros.data.simulation.raycast import VirtualCamera
from yonod_ros.messages.input_topics import MESSAGE_TYPES, InputTopic
from yonod_ros.messages.types import NANOSECONDS_PER_SECOND, Message
from yonod_ros.messages.typestore import create_frame_messages, create_header, create_tf_message
from yonod_ros.ros.demo.node_process import NodeProcess
from yonod_ros.ros.demo.single_camera import PANEL_SIZE, format_ros_arguments
from yonod_ros.ros.fusion_topics import NEWEST_ONLY_QOS
from yonod_ros.visualization.drawing import draw_caption, draw_wireframe
from yonod_ros.visualization.video import VideoRecorder

_RATE_HZ = 10
WORLD_FRAME, WALL_FRAME, ROBOT_FRAME = "map", "wall_optical_frame", "robot_optical_frame"
INPUTS = (InputTopic.TF, InputTopic.RGB_INFO, InputTopic.RGB, InputTopic.DEPTH_INFO, InputTopic.DEPTH)
EGO_COLOR, PEER_COLOR = (120, 230, 140), (255, 170, 40)


def run_cooperative_demo(parameters: Mapping[str, Any], output_path: Path) -> int:
    """Run both nodes with `parameters`, and write the video. Return the number of fused results."""
    print("Starting two nodes, to play them a simulated room: a camera on the wall, and a robot", flush=True)
    common = {**parameters, "target_frame": WORLD_FRAME, "tracking": True}  # only the robot's own objects have an id
    with (
        closing(NodeProcess(format_ros_arguments({**common, "share_instances": True, "peers": ()}))) as wall,
        closing(NodeProcess(format_ros_arguments({**common, "peers": [wall.namespace]}))) as robot,
    ):
        cameras = [create_robot_camera(view_index) for view_index in range(ROBOT_VIEW_COUNT)]
        for camera in (WALL_CAMERA, *cameras):
            render_living_room(camera)  # ray casting is slower than real time
        payloads: list[Message] = []
        results: list[Message] = []
        wall.node.create_subscription(UInt8MultiArray, INSTANCES_TOPIC, payloads.append, NEWEST_ONLY_QOS)
        robot.node.create_subscription(Detection3DArray, "detections_fused", results.append, 10)
        for node in (wall, robot):
            for input_topic in INPUTS:
                node.advertise_topic(input_topic, MESSAGE_TYPES[input_topic][0])
        robot.advertise_topic(InputTopic.TF_STATIC, MESSAGE_TYPES[InputTopic.TF_STATIC][0])
        robot.publish_message(
            InputTopic.TF_STATIC,
            create_tf_message(create_header(0, WORLD_FRAME), WALL_FRAME, WALL_CAMERA.rotation, WALL_CAMERA.position),
        )

        def publish_frames(camera: VirtualCamera) -> None:
            now = time.time_ns()
            for node, frame_id, source_camera in ((wall, WALL_FRAME, WALL_CAMERA), (robot, ROBOT_FRAME, camera)):
                node.publish_message(
                    InputTopic.TF,
                    create_tf_message(
                        create_header(now, WORLD_FRAME), frame_id, source_camera.rotation, source_camera.position
                    ),
                )
                for input_topic, message in create_frame_messages(
                    create_header(now, frame_id), render_living_room(source_camera).frame
                ).items():
                    node.publish_message(input_topic, message)
            time.sleep(max(0, 1 / _RATE_HZ - (time.time_ns() - now) / NANOSECONDS_PER_SECOND))

        def is_fusing() -> bool:
            publish_frames(cameras[0])
            return bool(results and payloads) and "fusion" in robot.status.get(f"peer {wall.namespace}", "")

        for node in (wall, robot):
            node.wait_until(lambda node=node: node.status, "it started")  # type: ignore[misc]
        robot.wait_until(is_fusing, "it fused the wall's instances")
        del results[:-1]
        with write_atomically(output_path) as temporary_path, closing(VideoRecorder(temporary_path)) as video:
            for frame_index, camera in enumerate([*cameras, *reversed(cameras)]):
                publish_frames(camera)
                video.add_image(_render_video_frame(camera, results[-1]), frame_index / _RATE_HZ)
        largest, state = max(len(entry.data) for entry in payloads), robot.status[f"peer {wall.namespace}"]
        print(f"The wall sends at most {largest} bytes a frame: {state}")
    for title, is_ego in (("The robot sees", True), ("Only the wall sees", False)):
        label_counts = Counter(label for fused_message in results for label in _get_labels(fused_message, is_ego))
        fractions = (f"{label} {count / len(results):.0%}" for label, count in label_counts.most_common())
        print(f"{title}: {', '.join(fractions) or 'nothing'}")
    return len(results)


def _get_labels(fused_message: Message, is_ego: bool) -> set[str]:
    return {_get_label(detection) for detection in fused_message.detections if bool(detection.id) == is_ego}


def _render_video_frame(robot: VirtualCamera, fused_message: Message) -> np.ndarray:
    """Draw the robot's fused boxes over each camera's view."""
    panels = []
    for title, camera in (("robot; orange is known only from the wall", robot), ("wall", WALL_CAMERA)):
        image = np.array(render_living_room(camera).frame.rgb)
        for detection in fused_message.detections:
            position = detection.bbox.center.position
            orientation = detection.bbox.center.orientation
            size = detection.bbox.size
            axes = convert_to_matrix((orientation.x, orientation.y, orientation.z, orientation.w)) * (
                size.x,
                size.y,
                size.z,
            )
            center = np.subtract((position.x, position.y, position.z), camera.position) @ camera.rotation
            color = EGO_COLOR if detection.id else PEER_COLOR
            draw_wireframe(image, camera.intrinsics, center, camera.rotation.T @ axes, _get_label(detection), color)
        draw_caption(image, title)
        panels.append(cv2.resize(image, PANEL_SIZE, interpolation=cv2.INTER_AREA))
    return np.hstack(panels)


def _get_label(detection: Message) -> str:
    return str(detection.results[0].hypothesis.class_id)
