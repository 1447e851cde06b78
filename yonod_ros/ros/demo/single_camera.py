"""Plays a recording to the node over DDS, prints what it detects, and records a video."""

import json
import math
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray

from yonod_ros.core.errors import InputError
from yonod_ros.core.geometry.transforms import create_yaw_matrix
from yonod_ros.core.outputs import write_atomically
from yonod_ros.core.result import Box3D, Detection3D
from yonod_ros.data.recordings.playback import InjectedFaults, iterate_events
from yonod_ros.data.recordings.recording import Recording
from yonod_ros.data.simulation.bedroom import Bedroom
from yonod_ros.messages.decoding import decode_color_message
from yonod_ros.messages.input_topics import IMAGE_INPUTS, InputTopic, RecordedEvent
from yonod_ros.messages.types import Message
from yonod_ros.ros.demo.node_process import NodeProcess
from yonod_ros.ros.inference_worker import DISCOVERY_PERIOD_S
from yonod_ros.ros.publishers import LATCHED_QOS
from yonod_ros.sensors.calibration import RECTIFIED_TOPIC
from yonod_ros.visualization.drawing import draw_caption
from yonod_ros.visualization.map_view import draw_map
from yonod_ros.visualization.video import FRAMES_PER_SECOND, VideoRecorder

PANEL_SIZE, MAP_PANEL_SIZE = (480, 360), (320, 360)
STALE_AFTER_S = 0.4
MAX_VIDEO_GAP_S = 0.25
MAX_PRINTED_LABELS = 8


def run_demo(
    recording: Recording,
    topics: Mapping[InputTopic, str],
    faults: InjectedFaults,
    parameters: Mapping[str, Any],
    output_path: Path,
) -> int:
    """Play `topics` of `recording` to a node with `parameters`, and write the video. Return the number of results."""
    # A topic's name says whether its image is rectified, so that much of it is passed on.
    names = {
        input_topic: f"{input_topic}_rect" if RECTIFIED_TOPIC.search(topic) else str(input_topic)
        for input_topic, topic in topics.items()
    }
    arguments = format_ros_arguments(parameters)
    arguments += [
        part for input_topic, name in names.items() if name != input_topic for part in ("-r", f"{input_topic}:={name}")
    ]
    print(f"Starting the node, to play it: {recording.name}", flush=True)
    with closing(NodeProcess(arguments)) as node_process:
        publishers = {
            input_topic: node_process.advertise_topic(names[input_topic], recording.topics[topic].type)
            for input_topic, topic in topics.items()
        }
        if isinstance(recording, Bedroom):
            recording.render_all_views()
        recorder = _DemoRecorder(node_process, recording.name, "map_frame" in parameters)
        images = [publishers[input_topic] for input_topic in IMAGE_INPUTS if input_topic in publishers]
        node_process.wait_until(
            lambda: node_process.status and any(image.get_subscription_count() for image in images), "it subscribed"
        )
        print("The node runs {model} on {backend} in {precision}".format_map(node_process.status), flush=True)
        time.sleep(2 * DISCOVERY_PERIOD_S)  # for it to match the publishers' QoS

        with write_atomically(output_path) as temporary_path, closing(VideoRecorder(temporary_path)) as video:
            recorder.start_recording()
            for event in iterate_events(recording, topics, faults):
                recorder.record_until(event.seconds, video)
                node_process.publish_message(names[event.input_topic], event.message)
                recorder.record_event(event)
            recorder.finish_recording(video)
            if not recorder.frame_count:
                raise InputError("the node published no detections; `yonod replay` on the same source tells why")
    return recorder.frame_count


def format_ros_arguments(parameters: Mapping[str, Any]) -> list[str]:
    return [part for name, value in parameters.items() for part in ("-p", f"{name}:={_format_yaml(value)}")]


def _format_yaml(value: Any) -> str:
    return json.dumps("" if value == () else value, ensure_ascii=False)  # ROS cannot parse an empty list


def _parse_object(message: Message) -> Detection3D:
    hypothesis, pose, size = message.results[0].hypothesis, message.bbox.center, message.bbox.size
    axes = create_yaw_matrix(2 * math.atan2(pose.orientation.z, pose.orientation.w))
    center = (pose.position.x, pose.position.y, pose.position.z)
    box = Box3D(center, (size.x, size.y, size.z), tuple(map(tuple, axes.tolist())), (0.0,) * 6)
    return Detection3D(hypothesis.class_id, hypothesis.score, message.id, box)


class _DemoRecorder:
    """Receives on the executor's thread, and records on the caller's."""

    def __init__(self, node_process: NodeProcess, title: str, has_map: bool) -> None:
        self.frame_count = 0
        self._title, self._has_map = title, has_map
        self._map_objects: list[Detection3D] = []
        self._node_process = node_process
        self._start_time = time.monotonic()
        self._next_video_time, self._last_video_time = 0.0, -MAX_VIDEO_GAP_S
        self._state: tuple[str, str] | None = None
        self._label_counts: Counter[str] = Counter()
        self._frames_in_state = 0
        self._latest: dict[str, deque[tuple[float, Message]]] = {"camera": deque(maxlen=1), "node": deque(maxlen=1)}
        node_process.node.create_subscription(Detection2DArray, "detections", self._on_detections, 10)
        node_process.node.create_subscription(
            Image, "debug/image", lambda image: self._latest["node"].append((self._get_elapsed_time(), image)), 2
        )
        node_process.node.create_subscription(Detection3DArray, "objects", self._on_objects, LATCHED_QOS)

    def start_recording(self) -> None:
        self._start_time = time.monotonic()
        self._node_process.on_status = self._on_status

    def record_event(self, event: RecordedEvent) -> None:
        if event.input_topic is InputTopic.RGB:
            self._latest["camera"].append((self._get_elapsed_time(), event.message))

    def record_until(self, seconds: float, video: VideoRecorder) -> None:
        # Recording half-way between two images takes the least CPU time from the node.
        while (video_time := self._next_video_time + 0.6 / FRAMES_PER_SECOND) < seconds:
            self._next_video_time += 1 / FRAMES_PER_SECOND
            is_late = self._get_elapsed_time() >= video_time + 1 / FRAMES_PER_SECOND
            if not is_late or video_time - self._last_video_time >= MAX_VIDEO_GAP_S:  # playing has priority
                self._last_video_time = video_time
                time.sleep(max(0, video_time - self._get_elapsed_time()))
                video.add_image(self._render_video_frame(), video_time)
        time.sleep(max(0, seconds - self._get_elapsed_time()))

    def finish_recording(self, video: VideoRecorder) -> None:
        time.sleep(0.15)  # for the last result
        self._node_process.on_status = lambda status: None
        video.add_image(self._render_video_frame(), self._get_elapsed_time())
        self._print_label_counts()
        if self._has_map:
            counts = Counter(item.label for item in self._map_objects)
            print(
                f"The map has {', '.join(f'{count} {label}' for label, count in counts.most_common()) or 'no objects'}"
            )

    def _get_elapsed_time(self) -> float:
        return time.monotonic() - self._start_time

    def _render_video_frame(self) -> np.ndarray:
        camera, node_panel = (self._render_panel(panel_name) for panel_name in ("camera", "node"))
        draw_caption(camera, f"{self._title}: {'color camera' if self._is_live('camera') else 'no colour'}")
        if not self._is_live("node"):
            draw_caption(node_panel, "no detections")
        if not self._has_map:
            return np.hstack([camera, node_panel])
        map_panel = draw_map(self._map_objects, np.empty((0, 2)), MAP_PANEL_SIZE)
        draw_caption(map_panel, f"map: {len(self._map_objects)} objects")
        return np.hstack([camera, node_panel, map_panel])

    def _on_objects(self, message: Detection3DArray) -> None:
        self._map_objects = list(map(_parse_object, message.detections))

    def _is_live(self, panel_name: str) -> bool:
        return (
            bool(self._latest[panel_name]) and self._get_elapsed_time() - self._latest[panel_name][0][0] < STALE_AFTER_S
        )

    def _render_panel(self, panel_name: str) -> np.ndarray:
        try:
            if self._is_live(panel_name):
                return cv2.resize(decode_color_message(self._latest[panel_name][0][1]), PANEL_SIZE)
        except InputError:
            pass  # the node explains a bad image
        return np.zeros((PANEL_SIZE[1], PANEL_SIZE[0], 3), np.uint8)

    def _on_detections(self, message: Detection2DArray) -> None:
        self.frame_count += 1
        self._frames_in_state += 1
        self._label_counts.update({detection.results[0].hypothesis.class_id for detection in message.detections})

    def _on_status(self, status: dict[str, Any]) -> None:
        state = (status["modality"], status["reason"])
        if state != self._state and (self._state or state[0] != "none"):
            self._print_label_counts()
            self._state = state
            print(f"{self._get_elapsed_time():5.1f} s  {state[0]:<4}  {state[1]}", flush=True)

    def _print_label_counts(self) -> None:
        if self._state and self._frames_in_state:
            labels = [
                f"{label} {count / self._frames_in_state:.0%}"
                for label, count in self._label_counts.most_common(MAX_PRINTED_LABELS)
            ]
            print(f"{'':15}in {self._frames_in_state} frames: {', '.join(labels) or 'nothing'}", flush=True)
            self._label_counts, self._frames_in_state = Counter(), 0
