"""The object map's topics and services, and its file."""

import math
import threading
import time
from pathlib import Path

from geometry_msgs.msg import PoseStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from yonod_ros.core.errors import InputError
from yonod_ros.core.outputs import validate_output_file
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import Settings
from yonod_ros.mapping.map_file import open_map, save_map
from yonod_ros.messages.builders import build_detection_3d_array, build_pose
from yonod_ros.pipeline.postprocessing import FrameResult
from yonod_ros.ros.markers import build_marker_array
from yonod_ros.ros.message_classes import create_rclpy_message
from yonod_ros.ros.publishers import LATCHED_QOS

PUBLISH_PERIOD_S, SAVE_PERIOD_S = 0.5, 10.0
MAX_BUSY_FRACTION = 0.02  # of the time; a large map is published and saved less often


class MapServer:
    """Exists while the node is configured. `add_frame` runs on the postprocess thread, and the rest on the executor's.

    Raises:
        InputError: The map file of `settings` is damaged, is of another frame, or cannot be written.
    """

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._lock = node, threading.Lock()
        self._path: Path | None = expand_user_path(settings.map_file) if settings.map_file else None
        self._map = open_map(settings.map_frame, self._path)
        if self._path:
            validate_output_file(self._path, overwrite=True)
        self._published_revision, self._saved_revision = -1, self._map.revision
        self._publish_time = self._save_time = time.monotonic()  # the earliest for each
        self._has_marker_subscribers = False
        self.is_active = False  # an inactive node must not send the robot anywhere
        self._objects = node.create_publisher(Detection3DArray, "objects", LATCHED_QOS)
        self._markers = node.create_publisher(MarkerArray, "object_markers", LATCHED_QOS)
        self._goal = node.create_publisher(PoseStamped, "object_goal", 10)
        self._subscription = node.create_subscription(String, "object_query", self._answer_query, 10)
        self._services = [
            node.create_service(Trigger, "~/save_objects", self._handle_save),
            node.create_service(Trigger, "~/clear_objects", self._handle_clear),
        ]
        self._timer = node.create_timer(
            PUBLISH_PERIOD_S, self._handle_timer, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        self._publish_objects()

    def add_frame(self, camera_name: str, frame_result: FrameResult) -> None:
        if frame_result.depth_frame:
            with self._lock:
                self._map.add_frame(camera_name, frame_result.depth_frame, frame_result.result)

    def save_if_changed(self) -> None:
        if self._path and self._map.revision != self._saved_revision:
            try:
                self._save_map(self._path)
            except OSError as error:
                self._node.get_logger().error(f"the map is not saved: {error}")

    def close(self) -> None:
        self.save_if_changed()
        self._node.destroy_timer(self._timer)
        self._node.destroy_subscription(self._subscription)
        for service in self._services:
            self._node.destroy_service(service)
        for publisher in (self._objects, self._markers, self._goal):
            self._node.destroy_publisher(publisher)

    def _handle_timer(self) -> None:
        has_new_subscriber = self._markers.get_subscription_count() and not self._has_marker_subscribers
        if (has_new_subscriber or self._map.revision != self._published_revision) and (
            start := time.monotonic()
        ) >= self._publish_time:
            self._publish_objects()
            self._publish_time = start + (time.monotonic() - start) / MAX_BUSY_FRACTION
        if (start := time.monotonic()) >= self._save_time:
            self.save_if_changed()
            self._save_time = start + max(SAVE_PERIOD_S, (time.monotonic() - start) / MAX_BUSY_FRACTION)

    def _publish_objects(self) -> None:
        with self._lock:
            snapshot = self._map.create_snapshot()
        self._published_revision = snapshot.revision
        objects = [map_object.to_detection() for map_object in snapshot.list_confirmed_objects()]
        header = self._create_header()
        self._objects.publish(build_detection_3d_array(create_rclpy_message, header, objects))
        self._has_marker_subscribers = bool(self._markers.get_subscription_count())
        if self._has_marker_subscribers:
            self._markers.publish(build_marker_array(header, objects, None))

    def _save_map(self, path: Path) -> None:
        with self._lock:
            snapshot = self._map.create_snapshot()
        save_map(snapshot, path)
        self._saved_revision = snapshot.revision

    def _answer_query(self, message: String) -> None:
        try:
            if not self.is_active:
                raise InputError("the node is not active")
            with self._lock:
                target, goal = self._map.find_goal(message.data)
        except InputError as error:
            self._node.get_logger().warning(f"no goal: {error}")
            return
        orientation = (0, 0, math.sin(goal.yaw / 2), math.cos(goal.yaw / 2))
        pose = build_pose(create_rclpy_message, (goal.x, goal.y, 0), orientation)
        self._goal.publish(PoseStamped(header=self._create_header(), pose=pose))
        self._node.get_logger().info(f"the goal for {target.label} {target.id} is at {goal.x:.2f}, {goal.y:.2f}")

    def _handle_save(self, _request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._path is None:
            response.message = "the parameter map_file is not set"
            return response
        try:
            self._save_map(self._path)
        except OSError as error:
            response.message = str(error)
        else:
            response.success, response.message = True, str(self._path)
        return response

    def _handle_clear(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._lock:
            self._map.clear_objects()
        self._publish_objects()
        if self._path:
            return self._handle_save(request, response)
        response.success = True
        return response

    def _create_header(self) -> Header:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._map.frame_id)
