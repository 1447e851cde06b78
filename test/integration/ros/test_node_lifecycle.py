"""How the node starts, subscribes and stops. Each test has its own node."""

import signal
import subprocess
import sys
from contextlib import closing

import cv2
import pytest
from lifecycle_msgs.msg import Transition
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data

from test_support.detections import contains_detection, get_ground_truth_box
from test_support.frames import convert_to_millimeters, downsample_frame, unproject_frame
from test_support.live_node import CAMERA_INPUTS, LiveNode
from test_support.messages import (
    create_camera_messages,
    create_cloud_message,
    create_compressed_image,
    create_image_message,
    encode_png,
    pack_depth_header,
)
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, POINT_CLOUD
from yonod_ros.ros.publishers import LATCHED_QOS


def test_subscriptions_follow_late_publishers_qos_and_transport(bedroom_view):
    frame, bed_box = downsample_frame(bedroom_view.frame), get_ground_truth_box(bedroom_view, "bed") / 2

    def list_reliabilities():
        return [
            info.qos_profile.reliability
            for info in node.node.get_subscriptions_info_by_topic(f"{node.namespace}/rgb/image")
        ]

    with closing(LiveNode()) as node:
        node.wait_until(
            lambda: f"waiting for {node.namespace}/rgb/image and {node.namespace}/depth/image" in node.log,
            "the error in the log",
        )
        for qos, expected in (
            (10, ReliabilityPolicy.RELIABLE),
            (qos_profile_sensor_data, ReliabilityPolicy.BEST_EFFORT),
        ):
            node.advertise_camera(qos)
            node.stream_frame(frame)
            node.assert_eventually(lambda expected=expected: list_reliabilities() == [expected], "matching QoS")
            assert contains_detection(node.wait_for_modality("cppm", "day"), "bed", bed_box)
            node.set_message_source(None)
            for input_topic in CAMERA_INPUTS:
                node.unadvertise_topic(input_topic)
            node.wait_for_modality("none", "no colour, no depth")

        node.advertise_topic("rgb/image/compressed", COMPRESSED_IMAGE)
        node.advertise_topic("depth/image/compressedDepth", COMPRESSED_IMAGE)
        jpeg = cv2.imencode(".jpg", frame.rgb[..., ::-1])[1].tobytes()
        depth = pack_depth_header() + encode_png(convert_to_millimeters(frame.depth))
        node.set_message_source(
            lambda stamp: {
                "rgb/image/compressed": create_compressed_image("jpeg", jpeg, stamp),
                "depth/image/compressedDepth": create_compressed_image("16UC1; compressedDepth", depth, stamp),
            }
        )
        assert contains_detection(node.wait_for_modality("cppm", "day"), "bed", bed_box)

        node.set_message_source(None)
        node.unadvertise_topic("depth/image/compressedDepth")
        node.advertise_topic(InputTopic.POINTS, POINT_CLOUD)
        node.set_message_source(
            lambda stamp: {InputTopic.POINTS: create_cloud_message(unproject_frame(frame), seconds=stamp)}
        )
        assert contains_detection(node.wait_for_modality("dhs", "no colour"), "bed", bed_box)


def test_managed_node_with_preset_completes_lifecycle_twice(bedroom_view):
    frame = downsample_frame(bedroom_view.frame)
    arguments = [
        "-p",
        "autostart:=false",
        "-p",
        "camera:=realsense",
        "-r",
        "depth/image:=mine",
        "-p",
        "use_sim_time:=true",
        "-p",
        "dwel_time:=2",
    ]
    with closing(LiveNode(*arguments)) as node:
        color_topic, info_topic = "camera/camera/color/image_raw", "camera/camera/depth/camera_info"
        publisher = node.advertise_topic(color_topic, IMAGE)
        node.advertise_topic("mine", IMAGE)
        node.advertise_topic(info_topic, CAMERA_INFO, LATCHED_QOS)
        node.publish_message(info_topic, create_camera_messages(frame, 1)[InputTopic.DEPTH_INFO])
        node.set_message_source(
            lambda stamp: {
                color_topic: create_image_message(frame.rgb, stamp),
                "mine": create_image_message(frame.depth, stamp),
            }
        )

        assert not node.change_state(Transition.TRANSITION_ACTIVATE)
        assert not node.change_state(200)
        assert "did you mean 'dwell_time'" in node.log
        assert node.set_parameters(model="nowhere/model").successful
        assert not node.change_state(Transition.TRANSITION_CONFIGURE)
        assert node.set_parameters(model="yonod-n").successful
        for _ in range(2):
            assert node.change_state(Transition.TRANSITION_CONFIGURE)
            assert publisher.get_subscription_count() == 0
            assert node.change_state(Transition.TRANSITION_ACTIVATE)
            assert node.wait_for_modality("cppm", "day")
            assert node.change_state(Transition.TRANSITION_DEACTIVATE)
            node.assert_eventually(
                lambda: not publisher.get_subscription_count() and node.modalities[-1].data == "none",
                "the subscription ending",
            )
            assert node.change_state(Transition.TRANSITION_CLEANUP)
        assert node.change_state(Transition.TRANSITION_UNCONFIGURED_SHUTDOWN)
    assert node.process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["-p", "modality:=dsh"], "did you mean 'dhs'"),
        (["-p", "model:=/nowhere"], "no such file or directory"),
        (["--params-file", "/nowhere.yaml"], "nowhere.yaml"),
    ],
)
def test_invalid_start_exits_with_cause(arguments, expected_message):
    process = subprocess.run(
        [sys.executable, "-m", "yonod_ros", "node", "--ros-args", *arguments],
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert (process.returncode != 0, expected_message in process.stderr, "Traceback" in process.stderr) == (
        True,
        True,
        False,
    ), process.stderr


def test_interrupt_during_import_exits_with_status_0():
    command = [sys.executable, "-X", "importtime", "-m", "yonod_ros", "node"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "torch" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
