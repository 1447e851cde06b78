"""A camera driver and an operator, for a node that runs in its own process."""

import threading
import time

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from test_support.messages import create_camera_messages
from yonod_ros import Detection
from yonod_ros.messages.input_topics import MESSAGE_TYPES, InputTopic
from yonod_ros.messages.types import DETECTIONS, STRING, get_timestamp
from yonod_ros.ros.demo.node_process import NodeProcess
from yonod_ros.ros.message_classes import get_message_class
from yonod_ros.ros.publishers import LATCHED_QOS

TIMEOUT_S = 30
CAMERA_INPUTS = (InputTopic.RGB_INFO, InputTopic.RGB, InputTopic.DEPTH_INFO, InputTopic.DEPTH)


class LiveNode(NodeProcess):
    def __init__(self, *arguments, rate_hz=15):
        super().__init__(arguments)
        self.detections = self.subscribe_topic("detections", DETECTIONS)
        self.modalities = self.subscribe_topic("modality", STRING, LATCHED_QOS)
        self._period_s = 1 / rate_hz
        self._message_source = None  # maps a stamp to the messages to publish, by topic
        self._source_lock = threading.Lock()
        self._clients = {}
        self._is_publishing = True
        self._publisher_thread = threading.Thread(target=self._publish_messages, daemon=True)
        self._publisher_thread.start()

    def close(self):
        self._is_publishing = False
        self._publisher_thread.join()
        return super().close()

    def subscribe_topic(self, topic, type_name, qos=10):
        received = []
        self.node.create_subscription(get_message_class(type_name), topic, received.append, qos)
        return received

    def advertise_camera(self, qos=10):
        return {
            input_topic: self.advertise_topic(input_topic, MESSAGE_TYPES[input_topic][0], qos)
            for input_topic in CAMERA_INPUTS
        }

    def unadvertise_topic(self, topic):
        self.node.destroy_publisher(self._publishers.pop(topic))

    def set_message_source(self, message_source):
        with self._source_lock:
            self._message_source = message_source

    def stream_frame(self, frame, **sensors):
        self.set_message_source(lambda stamp: create_camera_messages(frame, stamp, **sensors))

    def assert_eventually(self, condition, description):
        try:
            self.wait_until(condition, description, TIMEOUT_S)
        except TimeoutError as error:
            raise AssertionError(f"{error}\n{self.status}\n{self.log}") from None

    def wait_for_modality(self, modality, reason):
        """Wait for `modality` and `reason`, and return the detections of a frame that was published afterwards."""
        self.assert_eventually(
            lambda: (self.status.get("modality"), self.status.get("reason")) == (modality, reason),
            f"{modality}: {reason}",
        )
        self.assert_eventually(
            lambda: self.modalities and self.modalities[-1].data == modality, "the modality topic agreeing"
        )
        return None if modality == "none" else self.wait_for_detections()

    def wait_for_detections(self):
        start_time = time.time()
        self.assert_eventually(
            lambda: self.detections and get_timestamp(self.detections[-1].header) > start_time, "detections"
        )
        return parse_detection_array(self.detections[-1])

    def call_service(self, service, service_type, request):
        if service not in self._clients:  # each one slows the executor down
            self._clients[service] = self.node.create_client(service_type, f"yonod/{service}")
        client = self._clients[service]
        self.wait_until(client.service_is_ready, service)
        future = client.call_async(request)
        self.wait_until(future.done, f"an answer from {service}")
        return future.result()

    def set_parameters(self, **values):
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        return self.call_service("set_parameters", SetParameters, SetParameters.Request(parameters=parameters)).results[
            -1
        ]

    def change_state(self, transition_id):
        request = ChangeState.Request()
        request.change_state.id = transition_id
        return self.call_service("change_state", ChangeState, request).success

    def _publish_messages(self):
        while self._is_publishing:
            start_time = time.time()
            with self._source_lock:
                for topic, message in (self._message_source(start_time) if self._message_source else {}).items():
                    self.publish_message(topic, message)
            time.sleep(max(0.001, start_time + self._period_s - time.time()))


def parse_detection_array(message):
    detections = []
    for detection in message.detections:
        center, half_x, half_y = detection.bbox.center.position, detection.bbox.size_x / 2, detection.bbox.size_y / 2
        box = (center.x - half_x, center.y - half_y, center.x + half_x, center.y + half_y)
        hypothesis = detection.results[0].hypothesis
        detections.append(Detection(hypothesis.class_id, hypothesis.score, box, detection.id))
    return detections
