"""The cooperation topics of one camera of an active node."""

import array
import functools
import time

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header, UInt8MultiArray

from yonod_ros.core.settings import INSTANCES_TOPIC
from yonod_ros.fusion.peer_fusion import FusionRequest, PeerFusion, create_payload, fuse_detections
from yonod_ros.fusion.peers import Peer
from yonod_ros.pipeline.postprocessing import FrameResult
from yonod_ros.pipeline.stream_processor import StreamProcessor
from yonod_ros.ros.publishers import BoxPublishers
from yonod_ros.ros.subscriptions import prefix_topic

NEWEST_ONLY_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # a resent frame would be too late


class FusionTopics:
    def __init__(self, node: Node, camera_name: str, stream: StreamProcessor) -> None:
        self.peer_fusion = PeerFusion(stream)
        self._node, self._instances_publisher, peers = node, None, self.peer_fusion.peers
        if stream.pipeline.settings.share_instances:
            topic = prefix_topic(camera_name, INSTANCES_TOPIC)
            self._instances_publisher = node.create_publisher(UInt8MultiArray, topic, NEWEST_ONLY_QOS)
        self._fused_publishers = (
            BoxPublishers(node, camera_name, "detections_fused", "markers_fused") if peers else None
        )
        self._subscriptions = [
            node.create_subscription(
                UInt8MultiArray,
                f"{peer.name.rstrip('/')}/{INSTANCES_TOPIC}",
                functools.partial(_on_payload, peer),
                NEWEST_ONLY_QOS,
            )
            for peer in peers
        ]

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        if self._instances_publisher:
            self._node.destroy_publisher(self._instances_publisher)
        if self._fused_publishers:
            self._fused_publishers.destroy_publishers()

    def publish_fusion(self, request: FusionRequest, frame_result: FrameResult) -> None:
        """Publish the instances and the fused boxes of `frame_result`, which has its 3D boxes."""
        if self._instances_publisher:
            payload = create_payload(request, frame_result.result)
            self._instances_publisher.publish(UInt8MultiArray(data=array.array("B", payload)))
        if self._fused_publishers and self._fused_publishers.has_subscribers and request.target:
            header = Header(stamp=frame_result.captured_frame.header.stamp, frame_id=request.target.frame_id)
            detections = fuse_detections(request, frame_result.result, request.target.target_from_optical)
            self._fused_publishers.publish_boxes(header, detections, frame_result.rate_hz)


def _on_payload(peer: Peer, message: UInt8MultiArray) -> None:
    peer.receive_payload(bytes(message.data), time.monotonic())
