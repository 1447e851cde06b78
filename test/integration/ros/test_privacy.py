"""The privacy switch in the node, on real DDS."""

import subprocess
import sys
from contextlib import closing

import pytest

from test_support.frames import downsample_frame, unproject_frame
from test_support.live_node import LiveNode
from test_support.messages import create_cloud_message
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import POINT_CLOUD


@pytest.mark.parametrize(
    "text", ["yonod: {ros__parameters: {rgb_enabled: false}}", "/**: {ros__parameters: {rgb_enable: false}}"]
)
def test_node_does_not_start_if_ros_ignores_privacy_request(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    command = [sys.executable, "-m", "yonod_ros", "node", "--ros-args", "-r", "__ns:=/robot"]
    process = subprocess.run(
        [*command, "--params-file", tmp_path / "p.yaml"], capture_output=True, text=True, timeout=100
    )
    assert process.returncode == 2
    assert "asks for privacy, but would be ignored" in process.stderr


def test_cloud_is_subscribed_to_under_privacy_only_if_declared_and_free_of_color(bedroom_view):
    frame = downsample_frame(bedroom_view.frame)
    points = unproject_frame(frame)
    with closing(LiveNode("-p", "rgb_enabled:=false", rate_hz=10)) as node:
        publisher = node.advertise_topic(InputTopic.POINTS, POINT_CLOUD)
        node.set_message_source(lambda stamp: {InputTopic.POINTS: create_cloud_message(points, seconds=stamp)})
        node.wait_until(lambda: "set colorless_points" in node.status.get("message", ""), "the explanation")
        assert publisher.get_subscription_count() == 0
        assert node.set_parameters(colorless_points=True).successful
        assert node.wait_for_modality("dhs", "colour disabled")
        node.set_message_source(
            lambda stamp: {InputTopic.POINTS: create_cloud_message(points, frame.rgb, seconds=stamp)}
        )
        node.assert_eventually(lambda: "the cloud has color" in node.status["message"], "the explanation")
        node.assert_eventually(lambda: publisher.get_subscription_count() == 0, "the subscription ending")
