"""Bags of the RealSense Viewer and SDK, which state depth units and extrinsics on topics of their own."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from yonod_ros.core.geometry.quaternions import convert_to_matrix
from yonod_ros.data.recordings.bags import Bag
from yonod_ros.data.recordings.recording import RecordedMessage, TopicInfo
from yonod_ros.messages.types import TRANSFORMS, Message
from yonod_ros.messages.typestore import create_header, create_tf_message

TF_STATIC_TOPIC = "/tf_static"
_STREAM_TOPIC = re.compile(r"/device_\d+/sensor_\d+/(?P<stream>[A-Za-z]+_\d+)/(?:tf/(?P<group>\d+)|.*)")
_DEPTH_UNITS_TOPIC = re.compile(r"/device_\d+/sensor_\d+/option/Depth[ _]Units/value")


def is_realsense_bag(bag: Bag) -> bool:
    """Return whether librealsense wrote `bag`."""
    return TF_STATIC_TOPIC not in bag.topics and any(map(_STREAM_TOPIC.fullmatch, bag.topics))


class RealSenseBag:
    """A `Recording` of `bag` as the ROS driver would publish it: each stream has a frame, and TF connects them."""

    def __init__(self, bag: Bag) -> None:
        self.name, self.read_errors, self._bag = bag.name, bag.read_errors, bag
        self._extrinsics_topics = [
            topic for topic in bag.topics if (match := _STREAM_TOPIC.fullmatch(topic)) and match["group"]
        ]
        self.topics = dict(bag.topics)
        if self._extrinsics_topics:
            self.topics[TF_STATIC_TOPIC] = TopicInfo(TRANSFORMS, len(self._extrinsics_topics))
        records = bag.read_messages(list(filter(_DEPTH_UNITS_TOPIC.fullmatch, bag.topics)))
        meters_per_unit = next((record.message.data for record in records), 0.0)
        # The value is a float32, so 0.001 is not exact.
        self.depth_units_per_meter = float(f"{1 / meters_per_unit:.6g}") if 1e-6 <= meters_per_unit <= 1 else 0.0

    def read_messages(self, topics: Collection[str]) -> Iterator[RecordedMessage]:
        if TF_STATIC_TOPIC in topics:
            for topic, time_ns, message in self._bag.read_messages(self._extrinsics_topics):
                try:
                    yield RecordedMessage(TF_STATIC_TOPIC, time_ns, _convert_extrinsics(topic, time_ns, message))
                except ValueError:
                    self.read_errors.add(f"the rotation on {topic} is not valid")
        for topic, time_ns, message in self._bag.read_messages([name for name in topics if name != TF_STATIC_TOPIC]):
            if self._extrinsics_topics and hasattr(message, "header") and (match := _STREAM_TOPIC.fullmatch(topic)):
                header = replace(message.header, frame_id=_format_frame_id(match["stream"]))
                yield RecordedMessage(topic, time_ns, replace(message, header=header))
            else:
                yield RecordedMessage(topic, time_ns, message)


def _format_frame_id(stream: str) -> str:
    return f"{stream.lower()}_optical_frame"


def _convert_extrinsics(topic: str, time_ns: int, transform: Message) -> Message:
    """`transform` maps points from the reference stream of a group to the stream of `topic`."""
    match, quaternion, vector = _STREAM_TOPIC.fullmatch(topic), transform.rotation, transform.translation
    assert match is not None
    reference_from_stream = convert_to_matrix([quaternion.x, quaternion.y, quaternion.z, quaternion.w]).T
    position = -reference_from_stream @ np.array([vector.x, vector.y, vector.z])
    header = create_header(time_ns, f"reference_{match['group']}")
    return create_tf_message(header, _format_frame_id(match["stream"]), reference_from_stream, tuple(position))
