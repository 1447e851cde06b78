"""One camera of the node, from its subscriptions to its publishers."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rclpy.node import Node

from yonod_ros.core.frame import Modality
from yonod_ros.messages.input_topics import IMAGE_INPUTS, InputTopic, list_unused_inputs
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.pipeline.postprocessing import FrameResult, PostprocessRequest, postprocess_frame
from yonod_ros.pipeline.stream_processor import StreamProcessor
from yonod_ros.ros.diagnostics import Diagnostics
from yonod_ros.ros.input_queue import InputQueue
from yonod_ros.ros.publishers import CameraPublishers
from yonod_ros.ros.subscriptions import Subscriptions
from yonod_ros.sensors.captured_frame import CapturedFrame

if TYPE_CHECKING:
    from yonod_ros.fusion.peer_fusion import FusionRequest
    from yonod_ros.ros.fusion_topics import FusionTopics
    from yonod_ros.ros.map_server import MapServer


@dataclass(frozen=True)
class ConfiguredCamera:
    """What a configured node holds for one camera."""

    name: str
    topics: Mapping[InputTopic, str]
    pipeline: Pipeline
    publishers: CameraPublishers
    map_server: "MapServer | None" = None  # shared by all cameras


@dataclass(frozen=True)
class PostprocessJob:
    """What crosses from the inference thread to the postprocess thread."""

    requests: tuple[PostprocessRequest, ...]  # oldest first
    fusion_request: "FusionRequest | None"  # for the newest


class CameraHandler:
    """What an active node adds to a camera. `has_image` is set when one of its images arrives."""

    def __init__(self, node: Node, camera: ConfiguredCamera, has_image: threading.Event) -> None:
        log_prefix = f"{camera.name}: " if camera.name else ""
        self.stream = StreamProcessor(camera.pipeline, camera.topics, drop_stale_frames=True, log_prefix=log_prefix)
        self._node, self._publishers = node, camera.publishers
        self._name, self._map_server = camera.name, camera.map_server
        self._is_one_of_several = bool(camera.name)
        self._queue = InputQueue(has_image)
        self._diagnostics = Diagnostics(node, camera.name, camera.topics, self.stream, self._queue, time.monotonic())
        self._subscriptions = Subscriptions(node, camera.topics, self._queue.put_message)
        self._fusion = _create_fusion_topics(node, camera.name, self.stream)
        self._needs_tf = True
        self._pending_results: deque[FrameResult] = deque()

    # On the executor's thread.

    def update_subscriptions(self) -> None:
        settings = self.stream.pipeline.settings
        unused = list_unused_inputs(settings) + ([] if self._needs_tf else [InputTopic.TF])
        self._subscriptions.update_subscriptions([topic for topic in InputTopic if topic not in unused], settings)

    def prepare_fusion(self) -> None:
        """Compile the fusion network after settings have changed, while the workers are paused."""
        if self._fusion:
            self._fusion.peer_fusion.load_learned_fusion()

    def close(self) -> None:
        self._subscriptions.destroy_subscriptions()
        self._diagnostics.destroy_publisher()
        if self._fusion:
            self._fusion.close()
        self._publishers.publish_modality(Modality.NONE)

    # On the inference thread, in this order.

    def pop_frame(self) -> CapturedFrame | None:
        """Pass the queued messages to the stream, publish its modality and diagnostics, and return its newest frame."""
        stream = self.stream
        try:
            messages, now = self._queue.pop_messages()
            stream.receive_messages(messages)
            captured_frame = stream.pop_frame(now, self._node.get_clock().now().nanoseconds / 1e9)
            self._publishers.publish_modality(stream.decision.modality)
        finally:
            peer_status = self._fusion.peer_fusion.status_by_peer if self._fusion else {}
            self._diagnostics.update_status(time.monotonic(), self._subscriptions.problems, peer_status)
        # /tf is costly, and a camera that has never started must not slow down the others.
        has_started = not self._is_one_of_several or any(map(self._queue.get_received_counts().get, IMAGE_INPUTS))
        self._needs_tf = has_started and (
            bool(stream.pipeline.settings.peers)
            or stream.assembler.needs_dynamic_transforms(stream.pipeline.sensor_config)
        )
        return captured_frame

    def publish_detections(self, frame_result: FrameResult) -> None:
        """Publish the 2D boxes, and keep `frame_result` for postprocessing if anything subscribes to that."""
        self._publishers.publish_detections(frame_result)
        self._diagnostics.record_result(frame_result, now := time.monotonic())
        if self._fusion or self._map_server or self._publishers.has_postprocess_subscribers:
            self._pending_results.append(replace(frame_result, time=now))

    def create_postprocess_job(self) -> PostprocessJob | None:
        """Return a job for the results whose depth and transforms have arrived, if there are any."""
        now, ready = time.monotonic(), []
        needs_robot_pose = bool(self._fusion and self._fusion.peer_fusion.has_active_peers(now))
        while self._pending_results and self.stream.is_ready_to_postprocess(
            self._pending_results[0], now, needs_robot_pose
        ):
            ready.append(self._pending_results.popleft())
        if not ready:
            return None
        captured_frame, fusion_request = ready[-1].captured_frame, None
        if self._fusion and self.stream.has_correct_axes(captured_frame):
            fusion_request = self._fusion.peer_fusion.create_request(captured_frame, now)
        return PostprocessJob(tuple(map(self.stream.create_postprocess_request, ready)), fusion_request)

    def discard_pending_results(self) -> None:
        self._pending_results.clear()

    # On the postprocess thread.

    def run_postprocess_job(self, job: PostprocessJob) -> None:
        """Estimate, publish and map the 3D boxes; then, for the newest frame, the fused boxes and the debug images."""
        frame_results = list(map(postprocess_frame, job.requests))
        for frame_result in frame_results:
            self._publishers.publish_boxes_3d(frame_result)
            if self._map_server:
                self._map_server.add_frame(self._name, frame_result)
        if self._fusion and job.fusion_request:
            self._fusion.publish_fusion(job.fusion_request, frame_results[-1])
        self._publishers.publish_debug_images(frame_results[-1], self.stream.pipeline.settings.draw_boxes_3d)


def _create_fusion_topics(node: Node, camera_name: str, stream: StreamProcessor) -> "FusionTopics | None":
    if not stream.pipeline.settings.uses_cooperation:
        return None
    from yonod_ros.ros.fusion_topics import FusionTopics  # a robot that works alone never loads it

    return FusionTopics(node, camera_name, stream)
