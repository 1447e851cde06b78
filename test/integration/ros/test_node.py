"""The node in its own process, on real rclpy and real DDS."""

import dataclasses
import json
import time
from contextlib import closing

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data

from test_support.bags import write_bag
from test_support.commands import run_cli
from test_support.detections import contains_detection, get_ground_truth_box
from test_support.frames import dim_image, downsample_frame
from test_support.live_node import LiveNode, parse_detection_array
from test_support.messages import COLOR_FRAME_ID, create_camera_messages, create_header_at, create_illuminance_message
from test_support.real_data import load_kinect2_frame
from yonod_ros import Frame, Settings
from yonod_ros.core.settings import PARAMETER_SPECS
from yonod_ros.data.simulation.bedroom import create_bedroom_camera, render_bedroom_view
from yonod_ros.messages.decoding import decode_color_message
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import ILLUMINANCE, IMAGE, LABEL_INFO, TRANSFORMS, get_timestamp
from yonod_ros.messages.typestore import create_tf_message
from yonod_ros.ros.publishers import LATCHED_QOS

KINECT2_BEDROOM, KINECT2_BED = 5, (20, 160, 610, 520)  # the box is model-labelled


def darken_frame(frame):
    return Frame(dim_image(frame.rgb), frame.depth, frame.intrinsics)


@pytest.fixture(scope="module")
def _running_node():
    node = LiveNode()
    try:
        node.camera_publishers = node.advertise_camera()
        node.wait_until(lambda: node.status, "diagnostics")
        yield node
    finally:
        assert node.close() == 0
        assert "Traceback" not in node.log, node.log


@pytest.fixture
def node(_running_node, bedroom_view):
    """The shared node with default parameters, receiving the simulated bedroom by day."""
    defaults = {
        name: getattr(Settings(), name) for name in ("modality", "rgb_enabled", "score_threshold", "night_source")
    }
    assert _running_node.set_parameters(**defaults, classes="").successful
    _running_node.stream_frame(bedroom_view.frame)
    _running_node.wait_for_modality("cppm", "day")
    return _running_node


def assert_bed_detected_in_all_modalities(node, frame, bed_box):
    for published_frame, sensors, expected in (
        (frame, {}, ("cppm", "day")),
        (darken_frame(frame), {}, ("dhs", "dark")),
        (frame, {"rgb": False}, ("dhs", "no colour")),
        (frame, {"depth": False}, ("rgb", "no depth")),
        (frame, {}, ("cppm", "day")),
    ):
        node.stream_frame(published_frame, **sensors)
        assert contains_detection(node.wait_for_modality(*expected), "bed", bed_box), expected
    for modality in ("rgb", "dhs", "cppm"):
        assert node.set_parameters(modality=modality).successful
        assert contains_detection(node.wait_for_modality(modality, "forced"), "bed", bed_box), modality


def test_node_detects_real_bed_in_every_modality(data_directory, node):
    assert_bed_detected_in_all_modalities(node, load_kinect2_frame(data_directory, KINECT2_BEDROOM), KINECT2_BED)


def test_node_detects_simulated_bed_in_every_modality(node, bedroom_view):
    assert_bed_detected_in_all_modalities(node, bedroom_view.frame, get_ground_truth_box(bedroom_view, "bed"))
    stamps = [get_timestamp(message.header) for message in node.detections]
    assert stamps == sorted(set(stamps))
    assert {message.header.frame_id for message in node.detections} == {COLOR_FRAME_ID}


def test_forced_modality_without_sensor_is_error(node, bedroom_view):
    node.stream_frame(bedroom_view.frame, depth=False)
    node.set_parameters(modality="DHS")
    node.wait_for_modality("none", "dhs is forced, but: no depth")
    assert node.status["level"] == DiagnosticStatus.ERROR
    assert f"waiting for {node.namespace}/depth/image" in node.status["message"]
    start_time = time.time()
    node.assert_within_timeout(
        lambda: "none (dhs is forced, but: no depth)" in node.log and time.time() > start_time + 0.5,
        "the error in the log",
    )
    assert get_timestamp(node.detections[-1].header) < start_time


def test_privacy_switch_destroys_color_subscription(node, bedroom_view):
    inputs, debug_images = node.subscribe_topic("debug/input", IMAGE), node.subscribe_topic("debug/image", IMAGE)
    marked_rgb = bedroom_view.frame.rgb.copy()
    marked_rgb[20:80, 20:80] = (255, 0, 255)
    node.stream_frame(Frame(marked_rgb, bedroom_view.frame.depth, bedroom_view.frame.intrinsics))
    node.assert_within_timeout(
        lambda: inputs and (decode_color_message(inputs[-1])[16:44:2, 16:44:2] == (255, 0, 255)).all(),
        "color in the network's input",
    )
    node.set_parameters(rgb_enabled=False)
    start_time = time.time()
    node.assert_within_timeout(
        lambda: node.camera_publishers[InputTopic.RGB].get_subscription_count() == 0, "the subscription ending"
    )
    assert contains_detection(
        node.wait_for_modality("dhs", "colour disabled"), "bed", get_ground_truth_box(bedroom_view, "bed")
    )
    node.assert_within_timeout(
        lambda: all(get_timestamp(received[-1].header) > start_time for received in (inputs, debug_images)),
        "debug images",
    )
    assert decode_color_message(debug_images[-1]).shape == (480, 640, 3)
    assert not any(
        (decode_color_message(message) == (255, 0, 255)).all(-1).any()
        for message in inputs
        if get_timestamp(message.header) > start_time
    )


def test_parameters_apply_and_invalid_values_are_refused(node):
    assert node.set_parameters(classes=["bed"]).successful
    assert {detection.label for detection in node.wait_for_detections()} == {"bed"}
    for values, reason in (
        ({"classes": ["bedd"]}, "did you mean 'bed'"),
        ({"modality": "sonar"}, "unknown modality"),
        ({"modality": None}, ""),
        ({"score_threshold": "high"}, "finite number"),
        ({"score_threshold": 7}, "from -1 to 1"),
        ({"up": [0.0, float("nan"), 0.0]}, "finite number"),
        ({"camera": "zed"}, "read-only"),
        ({"model": "/no/such/model"}, "no such file or directory"),
    ):
        result = node.set_parameters(**values)
        assert (result.successful, reason in result.reason) == (False, True), result.reason
    assert {detection.label for detection in node.wait_for_detections()} == {"bed"}
    assert node.set_parameters(score_threshold=1).successful
    assert node.wait_for_detections() == []


def test_backend_can_be_changed_at_runtime(node, bedroom_view):
    for backend in ("torch", "openvino"):
        assert node.set_parameters(backend=backend).successful
        node.assert_within_timeout(lambda backend=backend: node.status["backend"] == backend, backend)
        assert contains_detection(
            node.wait_for_modality("cppm", "day"), "bed", get_ground_truth_box(bedroom_view, "bed")
        )


def test_node_publishes_model_info_rates_and_descriptors(node):
    labels = node.subscribe_topic("label_info", LABEL_INFO, LATCHED_QOS)
    vision = node.subscribe_topic("vision_info", "vision_msgs/msg/VisionInfo", LATCHED_QOS)
    node.assert_within_timeout(lambda: labels and vision, "the latched topics")
    keys = ("rgb rate (Hz)", "depth rate (Hz)", "output rate (Hz)", "latency median (ms)")
    node.assert_within_timeout(lambda: all(float(node.status[key] or 0) > 0 for key in keys), "rates and a latency")
    assert "bed" in {entry.class_name for entry in labels[-1].class_map}
    assert (vision[-1].method, vision[-1].database_location) == ("yonod-n", f"{node.namespace}/label_info")
    assert node.status["up from"] == "depth"
    described = node.call_service(
        "describe_parameters", DescribeParameters, DescribeParameters.Request(names=list(PARAMETER_SPECS))
    ).descriptors
    assert [entry.description for entry in described] == [spec.description for spec in PARAMETER_SPECS.values()]


def test_invalid_messages_are_counted_and_logged_once(node, bedroom_view):
    def create_invalid_messages(stamp):
        messages = create_camera_messages(bedroom_view.frame, stamp)
        return messages | {InputTopic.RGB: dataclasses.replace(messages[InputTopic.RGB], step=7)}

    before = int(node.status["dropped, bad"])
    node.set_message_source(create_invalid_messages)
    assert node.wait_for_modality("dhs", "no colour")
    node.assert_within_timeout(
        lambda: int(node.status["dropped, bad"]) > before + 5 and "step is 7" in node.status["message"], "the count"
    )
    assert node.log.count("step is 7") == 1


def test_static_transforms_are_received_from_volatile_publisher(bedroom_view):
    extrinsics = create_tf_message(create_header_at(0, "base_link"), COLOR_FRAME_ID, create_bedroom_camera(20).rotation)
    with closing(LiveNode()) as node:
        node.advertise_camera()
        node.advertise_topic(InputTopic.TF_STATIC, TRANSFORMS, qos_profile_sensor_data)
        node.set_message_source(
            lambda stamp: (
                {InputTopic.TF_STATIC: extrinsics} | create_camera_messages(downsample_frame(bedroom_view.frame), stamp)
            )
        )
        node.wait_until(lambda: node.status.get("up from") == "tf", "up from TF")
        assert node.wait_for_modality("cppm", "day")


def test_illuminance_and_tf_are_received(node, bedroom_view):
    node.advertise_topic(InputTopic.ILLUMINANCE, ILLUMINANCE)
    node.advertise_topic(InputTopic.TF, TRANSFORMS)
    rotation = create_bedroom_camera(20).rotation
    node.set_parameters(night_source="illuminance")
    node.set_message_source(
        lambda stamp: (
            {
                InputTopic.ILLUMINANCE: create_illuminance_message(0.5),
                InputTopic.TF: create_tf_message(create_header_at(stamp, "odom"), COLOR_FRAME_ID, rotation),
            }
            | create_camera_messages(bedroom_view.frame, stamp)
        )
    )
    node.wait_for_modality("dhs", "dark")
    node.assert_within_timeout(lambda: node.status["up from"] == "tf", "up from TF")


def test_live_node_and_replay_agree(node, tmp_path):
    frames = [downsample_frame(render_bedroom_view(view_index).frame) for view_index in (10, 25, 40)]
    frames.append(darken_frame(frames[0]))
    node.set_message_source(None)
    node.wait_for_modality("none", "no colour, no depth")
    node.set_parameters(up=[0.0, -1.0, -0.15])
    # After both sensors stop, the first image is processed alone unless its partner arrives with it.
    for input_topic, message in create_camera_messages(frames[0], 0.5).items():
        node.publish_message(input_topic, message)
    node.assert_within_timeout(lambda: get_timestamp(node.detections[-1].header) == 0.5, "a first answer")
    records, received = [], []
    for index, frame in enumerate(frames, start=1):
        for input_topic, message in create_camera_messages(frame, index).items():
            node.publish_message(input_topic, message)
            records.append((f"/{input_topic}", index, message))
        node.assert_within_timeout(lambda index=index: get_timestamp(node.detections[-1].header) == index, "an answer")
        received.append(parse_detection_array(node.detections[-1]))
    node.set_parameters(up="")
    assert run_cli("replay", write_bag(tmp_path / "bag", records), "--out", tmp_path, "--up", 0, -1, -0.15) == 0
    lines = [json.loads(line)["detections"] for line in (tmp_path / "detections.jsonl").read_text().splitlines()]
    for live, offline in zip(received, lines, strict=True):
        assert [detection.label for detection in live] == [detection["label"] for detection in offline] != []
        assert [(detection.score, *detection.box) for detection in live] == [
            pytest.approx((detection["score"], *detection["box"]), abs=0.051) for detection in offline
        ]
