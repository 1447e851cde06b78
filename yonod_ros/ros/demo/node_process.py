"""The node in a separate process, used as a camera driver and its consumers use it."""

import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions

from yonod_ros.core.errors import InputError
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import Message
from yonod_ros.messages.typestore import serialize_message
from yonod_ros.ros.demo.loopback import restrict_ros_to_localhost
from yonod_ros.ros.message_classes import get_message_class
from yonod_ros.ros.publishers import LATCHED_QOS

STARTUP_TIMEOUT_S = 120.0  # the first start converts the model
GLOBAL_TOPICS = ("/tf", "/tf_static", "/diagnostics")


class NodeProcess:
    """It runs in a unique namespace and on loopback, isolated from other ROS systems.

    Topic names are relative to it.
    """

    def __init__(self, ros_arguments: Sequence[str] = ()) -> None:
        restrict_ros_to_localhost()
        self.namespace = f"/yonod_{uuid.uuid4().hex[:8]}"
        remappings = [f"__ns:={self.namespace}", *(f"{topic}:={topic[1:]}" for topic in GLOBAL_TOPICS)]
        command = [sys.executable, "-m", "yonod_ros", "node", "--ros-args", *ros_arguments]
        command += [part for rule in remappings for part in ("-r", rule)]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log)
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("peer", namespace=self.namespace, context=self._context)
        self.status: dict[str, Any] = {}  # the latest diagnostics: their values, "name", "level" and "message"
        self.on_status: Callable[[dict[str, Any]], None] = lambda status: None
        self.node.create_subscription(DiagnosticArray, "diagnostics", self._on_diagnostics, 10)
        self._publishers: dict[str, Any] = {}
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._spin_executor, daemon=True)
        self._thread.start()

    @property
    def log(self) -> str:
        """Everything that the node has printed."""
        return Path(self._log.name).read_text(encoding="utf-8", errors="replace")

    def advertise_topic(self, topic: str, type_name: str, qos: QoSProfile | int = 10) -> Any:
        qos = LATCHED_QOS if topic == InputTopic.TF_STATIC and not isinstance(qos, QoSProfile) else qos
        self._publishers[topic] = self.node.create_publisher(get_message_class(type_name), str(topic).lstrip("/"), qos)
        return self._publishers[topic]

    def publish_message(self, topic: str, message: Message) -> None:
        """Publish the rosbags `message` on the advertised `topic`."""
        self._publishers[topic].publish(serialize_message(message))

    def wait_until(self, condition: Callable[[], object], description: str, timeout: float = STARTUP_TIMEOUT_S) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if self.process.poll() is not None:
                raise InputError(
                    f"the node ended with status {self.process.returncode} before {description}:\n{self.log.strip()}"
                )
            if time.monotonic() > deadline:
                raise TimeoutError(f"{timeout:g} s passed without {description}")
            time.sleep(0.01)

    def close(self) -> int:
        """Stop the node as Ctrl-C does, and return its exit status."""
        self._stop_requested.set()
        self._thread.join()
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.node.destroy_node()
        self._context.try_shutdown()
        return self.process.wait()

    def _spin_executor(self) -> None:
        executor = SingleThreadedExecutor(context=self._context)
        executor.add_node(self.node)
        while not self._stop_requested.is_set():
            executor.spin_once(timeout_sec=0.05)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        status = message.status[0]
        self.status = {value.key: value.value for value in status.values} | {
            "name": status.name,
            "level": status.level,
            "message": status.message,
        }
        self.on_status(self.status)
