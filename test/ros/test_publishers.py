"""The node's publishers."""

import rclpy
from sensor_msgs.msg import Image

from test_support.messages import create_camera_messages
from test_support.stream_harness import StreamHarness
from yonod_ros.ros.message_classes import create_rclpy_message
from yonod_ros.ros.publishers import CameraPublishers

# Of vision_msgs 4.1 and tf2_msgs as released. A hash covers every nested type.


def test_debug_image_is_drawn_only_for_subscriber(pipeline, bedroom_view, monkeypatch):
    messages = create_camera_messages(bedroom_view.frame, 1)
    for message in messages.values():
        message.header.stamp = create_rclpy_message("builtin_interfaces/msg/Time", sec=1)
    frame_result = StreamHarness(pipeline).send_and_wait(messages)
    drawn_results = []
    monkeypatch.setattr(
        "yonod_ros.ros.publishers.draw_result",
        lambda frame, result, rate, _intrinsics: drawn_results.append(result) or frame.rgb,
    )
    context = rclpy.Context()
    rclpy.init(args=[], context=context)
    node = rclpy.create_node("drawing", namespace="only_for_a_subscriber", context=context)
    try:
        camera_publishers = CameraPublishers(node, "")
        camera_publishers.publish_debug_images(frame_result)
        assert drawn_results == []
        node.create_subscription(Image, "debug/image", lambda image: None, 1)
        camera_publishers.publish_debug_images(frame_result)
        assert drawn_results == [frame_result.result]
    finally:
        node.destroy_node()
        context.try_shutdown()
