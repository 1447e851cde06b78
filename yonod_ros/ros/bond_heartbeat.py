"""The heartbeat by which Nav2's lifecycle manager knows that a node is alive."""

import importlib.util
import threading
import uuid

from rclpy.node import Node
from std_msgs.msg import Header

from yonod_ros.ros.message_classes import get_message_class

HEARTBEAT_PERIOD_S, HEARTBEAT_TIMEOUT_S = 0.1, 4.0  # Nav2's defaults


class BondHeartbeat:
    """Publishes this node's side of a bond. It has its own thread, since the executor blocks while a model loads."""

    def __init__(self, node: Node) -> None:
        self._node, self._instance_id = node, str(uuid.uuid4())
        self._status_class = get_message_class("bond/msg/Status")
        self._publisher = node.create_publisher(self._status_class, "bond", 10)
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._publish_heartbeats, name="yonod bond", daemon=True)
        self._thread.start()

    @staticmethod
    def is_available() -> bool:
        """Return whether the package `bond` is installed, as it is with Nav2."""
        return importlib.util.find_spec("bond") is not None

    def break_bond(self) -> None:
        self._stop_requested.set()
        self._thread.join()
        self._publish_status(is_active=False)
        self._node.destroy_publisher(self._publisher)

    def _publish_heartbeats(self) -> None:
        while not self._stop_requested.wait(HEARTBEAT_PERIOD_S):
            self._publish_status(is_active=True)

    def _publish_status(self, is_active: bool) -> None:
        status = self._status_class(
            header=Header(stamp=self._node.get_clock().now().to_msg()),
            id=self._node.get_name(),
            instance_id=self._instance_id,
            active=is_active,
            heartbeat_timeout=HEARTBEAT_TIMEOUT_S,
            heartbeat_period=HEARTBEAT_PERIOD_S,
        )
        self._publisher.publish(status)
