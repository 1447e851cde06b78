"""The node's publishers, except those for diagnostics and cooperation."""

from collections.abc import Callable, Sequence

import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo, VisionInfo
from visualization_msgs.msg import MarkerArray

from yonod_ros.core.frame import Modality
from yonod_ros.core.result import Detection3D
from yonod_ros.messages.builders import build_detection_3d_array, build_detection_array, build_image, build_label_info
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.pipeline.postprocessing import FrameResult
from yonod_ros.ros.markers import build_marker_array
from yonod_ros.ros.message_classes import create_rclpy_message
from yonod_ros.ros.subscriptions import prefix_topic
from yonod_ros.visualization.drawing import draw_result

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class BoxPublishers:
    """Publishes 3D boxes as detections and as RViz markers, each only if it has a subscriber."""

    def __init__(self, node: Node, camera_name: str, detections_topic: str, markers_topic: str) -> None:
        self._node = node
        self._detections = node.create_publisher(Detection3DArray, prefix_topic(camera_name, detections_topic), 10)
        self._markers = node.create_publisher(MarkerArray, prefix_topic(camera_name, markers_topic), 10)

    @property
    def has_subscribers(self) -> bool:
        return bool(self._detections.get_subscription_count() or self._markers.get_subscription_count())

    def publish_boxes(self, header: Header, detections_3d: Sequence[Detection3D], rate_hz: float) -> None:
        if self._detections.get_subscription_count():
            self._detections.publish(build_detection_3d_array(create_rclpy_message, header, detections_3d))
        if self._markers.get_subscription_count():
            self._markers.publish(build_marker_array(header, detections_3d, rate_hz))

    def destroy_publishers(self) -> None:
        for publisher in (self._detections, self._markers):
            self._node.destroy_publisher(publisher)


class CameraPublishers:
    """The publishers of one camera. `publish_boxes_3d` and `publish_debug_images` run on the postprocess thread."""

    def __init__(self, node: Node, camera_name: str) -> None:
        def create_publisher(message_type: type, topic: str, qos: QoSProfile | int) -> Publisher:
            return node.create_publisher(message_type, prefix_topic(camera_name, topic), qos)

        self._node = node
        self._detections = create_publisher(Detection2DArray, "detections", 10)
        self._boxes = BoxPublishers(node, camera_name, "detections_3d", "markers")
        self._masks = create_publisher(Image, "masks", 10)
        self._modality = create_publisher(String, "modality", LATCHED_QOS)
        self._label_info = create_publisher(LabelInfo, "label_info", LATCHED_QOS)
        self._vision_info = create_publisher(VisionInfo, "vision_info", LATCHED_QOS)
        self._debug_image = create_publisher(Image, "debug/image", 2)
        self._debug_input = create_publisher(Image, "debug/input", 2)
        self._last_modality: Modality | None = None
        self._last_model: tuple[str, float] | None = None

    def destroy_publishers(self) -> None:
        self._boxes.destroy_publishers()
        for publisher in vars(self).values():
            if isinstance(publisher, Publisher):
                self._node.destroy_publisher(publisher)

    def publish_modality(self, modality: Modality) -> None:
        """Publish `modality` if it has changed."""
        if modality is not self._last_modality:
            self._last_modality = modality
            self._modality.publish(String(data=modality.value))

    def publish_model_info(self, pipeline: Pipeline) -> None:
        """Publish the labels and the model of `pipeline`, if the model or its threshold has changed."""
        bundle = pipeline.detector.bundle
        if (bundle.digest, pipeline.score_threshold) == self._last_model:
            return
        self._last_model = (bundle.digest, pipeline.score_threshold)
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._label_info.publish(
            build_label_info(create_rclpy_message, header, bundle.spec.labels, pipeline.score_threshold)
        )
        location = self._label_info.topic_name
        version = int(bundle.digest[:7], 16)
        self._vision_info.publish(
            VisionInfo(header=header, method=bundle.name, database_location=location, database_version=version)
        )

    def publish_detections(self, frame_result: FrameResult) -> None:
        self._detections.publish(
            build_detection_array(create_rclpy_message, _create_header(frame_result), frame_result.result.detections)
        )
        if (masks := frame_result.result.masks) is not None:
            self._publish_image(self._masks, frame_result, lambda: masks)

    @property
    def has_postprocess_subscribers(self) -> bool:
        debug_publishers = self._debug_image, self._debug_input
        return self._boxes.has_subscribers or any(publisher.get_subscription_count() for publisher in debug_publishers)

    def publish_boxes_3d(self, frame_result: FrameResult) -> None:
        if frame_result.target_transform:
            header = Header(
                stamp=frame_result.captured_frame.header.stamp, frame_id=frame_result.target_transform.frame_id
            )
            self._boxes.publish_boxes(header, frame_result.detections_3d, frame_result.rate_hz)

    def publish_debug_images(self, frame_result: FrameResult, draw_boxes_3d: bool = False) -> None:
        network_input = frame_result.result.network_input
        assert network_input is not None
        intrinsics = frame_result.intrinsics if draw_boxes_3d else None
        self._publish_image(
            self._debug_image,
            frame_result,
            lambda: draw_result(
                frame_result.captured_frame.frame, frame_result.result, frame_result.rate_hz, intrinsics
            ),
        )
        self._publish_image(self._debug_input, frame_result, network_input.to_numpy)

    def _publish_image(self, publisher: Publisher, frame_result: FrameResult, draw: Callable[[], np.ndarray]) -> None:
        if publisher.get_subscription_count():
            publisher.publish(build_image(create_rclpy_message, _create_header(frame_result), draw()))


def _create_header(frame_result: FrameResult) -> Header:
    return Header(stamp=frame_result.captured_frame.header.stamp, frame_id=frame_result.captured_frame.frame_id)
