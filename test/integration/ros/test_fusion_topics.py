"""A robot's node with peers that fail in every way, on real DDS. test_demo.py runs two real nodes together."""

import time
from contextlib import closing

import numpy as np
from lifecycle_msgs.msg import Transition
from rclpy.serialization import serialize_message
from std_msgs.msg import UInt8MultiArray

from test_support.frames import downsample_frame
from test_support.fusion import create_fusion_request
from test_support.live_node import LiveNode
from test_support.messages import COLOR_FRAME_ID, create_camera_messages, create_header_at
from yonod_ros import Pipeline
from yonod_ros.data.simulation.living_room import WALL_CAMERA, create_robot_camera, render_living_room
from yonod_ros.fusion.instances import FUSION_CANDIDATES
from yonod_ros.fusion.payload import deserialize_payload
from yonod_ros.fusion.peer_fusion import create_payload
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import DETECTIONS_3D, TRANSFORMS, get_timestamp
from yonod_ros.messages.typestore import create_tf_message
from yonod_ros.ros.fusion_topics import NEWEST_ONLY_QOS

BYTE_ARRAY = "std_msgs/msg/UInt8MultiArray"
MESSAGE_BY_PEER = {
    "silent": "it is silent",
    "late": "it is late by",
    "garbled": "its message is damaged",
    "lost": "TF has no transform from its frame 'nowhere'",
    "twin": f"its frame '{COLOR_FRAME_ID}' is this camera's too",
}


def test_invalid_peers_are_reported_and_valid_peer_is_fused(pipeline):
    wall = Pipeline(sharing=pipeline, candidates=FUSION_CANDIDATES)
    robot, wall_frame = render_living_room(create_robot_camera(0)), render_living_room(WALL_CAMERA).frame
    result = wall(wall_frame)
    frame = downsample_frame(robot.frame)
    active_peers = {"wall", *MESSAGE_BY_PEER} - {"silent"}

    def create_payloads(stamp):
        def serialize_at(payload_stamp, frame_id):
            return create_payload(
                create_fusion_request(wall, wall_frame.size, stamp=payload_stamp, frame_id=frame_id), result
            )

        valid = serialize_at(stamp, "wall")
        invalid = {
            "late": serialize_at(stamp - 9, "wall"),
            "lost": serialize_at(stamp, "nowhere"),
            "twin": serialize_at(stamp, COLOR_FRAME_ID),
        }
        return {"wall": valid, "garbled": valid[:100], **invalid}

    def create_messages(stamp):
        for name, payload in create_payloads(stamp).items():
            if name in active_peers:
                peers[name].publish(UInt8MultiArray(data=list(payload)))
        pose = create_tf_message(
            create_header_at(stamp, "map"), COLOR_FRAME_ID, robot.camera.rotation, robot.camera.position
        )
        return {InputTopic.TF: pose, **create_camera_messages(frame, stamp)}

    def wait_for_next(received):
        start_time = time.time()
        node.assert_eventually(lambda: received and get_timestamp(received[-1].header) > start_time, "3D boxes")
        return received[-1]

    def list_labels(detection_array):
        return sorted(detection.results[0].hypothesis.class_id for detection in detection_array.detections)

    arguments = (
        "-p",
        f"peers:=[wall,{','.join(MESSAGE_BY_PEER)}]",
        "-p",
        "share_instances:=true",
        "-p",
        "target_frame:=map",
    )
    with closing(LiveNode(*arguments, "-p", "peer_timeout:=2", "-p", "up:=[0,-0.9,0]", rate_hz=10)) as node:
        ego_arrays = node.subscribe_topic("detections_3d", DETECTIONS_3D)
        fused_arrays = node.subscribe_topic("detections_fused", DETECTIONS_3D)
        instance_messages = node.subscribe_topic("instances", BYTE_ARRAY, NEWEST_ONLY_QOS)
        peers = {name: node.advertise_topic(f"{name}/instances", BYTE_ARRAY, NEWEST_ONLY_QOS) for name in active_peers}
        node.advertise_camera()
        node.advertise_topic(InputTopic.TF, TRANSFORMS)
        node.advertise_topic(InputTopic.TF_STATIC, TRANSFORMS)
        node.publish_message(
            InputTopic.TF_STATIC,
            create_tf_message(create_header_at(0, "map"), "wall", WALL_CAMERA.rotation, WALL_CAMERA.position),
        )
        node.set_message_source(create_messages)
        for name, expected_message in MESSAGE_BY_PEER.items():
            text = f"peer {name} is ignored: {expected_message}"
            node.assert_eventually(lambda text=text: text in node.status.get("message", "") and text in node.log, text)
        node.assert_eventually(
            lambda: node.status["peer wall"].startswith("learned fusion, cppm"), "the wall being heard"
        )
        with_peer, fused_array = node.wait_for_modality("cppm", "day"), wait_for_next(fused_arrays)
        ego_array_with_peer = wait_for_next(ego_arrays)
        assert (fused_array.header.frame_id, list_labels(fused_array)) == (
            "map",
            sorted([*list_labels(ego_array_with_peer), "chair"]),
        )
        [chair] = [detection.bbox.center.position for detection in fused_array.detections if not detection.id]
        assert np.hypot(chair.x, chair.y + 1.3) < 0.25

        node.assert_eventually(lambda: instance_messages, "its own instances")
        assert len(serialize_message(instance_messages[-1])) <= 4096
        assert deserialize_payload(bytes(instance_messages[-1].data)).frame_id == COLOR_FRAME_ID

        assert node.set_parameters(fusion="late").successful
        assert node.change_state(Transition.TRANSITION_DEACTIVATE)
        assert node.change_state(Transition.TRANSITION_ACTIVATE)
        node.assert_eventually(lambda: node.status.get("peer wall", "").startswith("late fusion"), "late fusion")
        assert "chair" in list_labels(wait_for_next(fused_arrays))

        assert node.set_parameters(fusion="learned", precision="fp32").successful  # this reloads the model
        node.assert_eventually(lambda: node.status["peer wall"].startswith("learned fusion"), "learned fusion")
        assert node.set_parameters(precision="auto").successful

        active_peers.clear()
        assert node.set_parameters(peer_timeout=0.1).successful
        node.assert_eventually(lambda: node.status["peer wall"] == "ignored", "the wall falling silent")
        boxes = [
            [detection.bbox for detection in detection_array.detections]
            for detection_array in (ego_array_with_peer, wait_for_next(ego_arrays), wait_for_next(fused_arrays))
        ]
        assert boxes[0] == boxes[1] == boxes[2]
        assert [(detection.label, detection.score, detection.box) for detection in node.wait_for_detections()] == [
            (detection.label, detection.score, detection.box) for detection in with_peer
        ]
