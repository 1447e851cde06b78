"""The messages of each peer, and whether they can be used. Nothing here blocks."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.labels import map_class_names
from yonod_ros.fusion.instances import Instances
from yonod_ros.fusion.payload import MAX_PAYLOAD_BYTES, deserialize_payload, read_payload_stamp
from yonod_ros.sensors.camera_transforms import CameraTransforms

MESSAGE_QUEUE_SIZE = 150  # a slow detector finishes a frame seconds after it was captured


class FrameTimestamps(NamedTuple):
    stamp: float  # 0 if there is none
    arrival_time: float


class _PeerMessage(NamedTuple):
    payload: bytes
    stamp: float
    arrival_time: float


class PeerObservation(NamedTuple):
    instances: Instances
    optical_from_peer: np.ndarray  # (4, 4), from the instances' frame to the robot's optical frame


class Peer:
    def __init__(self, name: str) -> None:
        self.name = name
        self._messages: deque[_PeerMessage] = deque(maxlen=MESSAGE_QUEUE_SIZE)

    def receive_payload(self, payload: bytes, now: float) -> None:
        """Store `payload`, which arrived at `now`. Any thread may call it."""
        self._messages.append(_PeerMessage(payload[: MAX_PAYLOAD_BYTES + 1], read_payload_stamp(payload), now))

    def is_active(self, now: float, timeout: float) -> bool:
        return bool(self._messages) and now - self._messages[-1].arrival_time <= timeout

    def get_observation(
        self, frame: FrameTimestamps, now: float, timeout: float, transforms: CameraTransforms
    ) -> PeerObservation:
        """Return the peer's instances that are nearest in time to the robot's `frame`.

        Raises:
            InputError: The peer is silent, stale by `timeout` seconds, malformed, or not connected in TF.
        """
        if not (messages := list(self._messages)):
            raise InputError("it is silent: nothing has arrived")
        (payload, _, arrival_time), stamp = messages[-1], frame.stamp
        if not self.is_active(now, timeout):
            raise InputError(f"it is silent: nothing has arrived for {now - arrival_time:.1f} s")
        if stamp and messages[-1].stamp > stamp:
            nearest = min(reversed(messages), key=lambda candidate: abs(candidate.stamp - stamp))
            # One that came long before the frame is stale, though a clock that is ahead gives it the frame's stamp.
            payload = nearest.payload if nearest.arrival_time >= frame.arrival_time - timeout else payload
        message = deserialize_payload(payload)
        # A driver may leave its stamps at zero.
        age = stamp - message.stamp if stamp and message.stamp else now - arrival_time
        if abs(age) > timeout:
            state = f"it is late by {age:.2f} s" if age > 0 else f"it is ahead by {-age:.2f} s"
            raise InputError(f"{state}, and peer_timeout is {timeout:g}; are the two clocks synchronized?")
        if message.frame_id == transforms.frame_id:
            raise InputError(
                f"its frame '{message.frame_id}' is this camera's too; each camera needs a unique name in TF"
            )
        if (transform := transforms.lookup_optical_from(message.frame_id, stamp or None, message.stamp)) is None:
            frames = f"its frame '{message.frame_id}' to '{transforms.frame_id}'"
            raise InputError(f"TF has no transform from {frames} at the images' stamps")
        return PeerObservation(replace(message.instances, age_s=age), transform @ message.pose)


def remap_labels(instances: Instances, labels: Sequence[str]) -> Instances:
    """Rename the labels of `instances` to the model's `labels`. Another model may spell them differently."""
    peer_labels = instances.objects.labels.tolist()
    if set(peer_labels) <= set(labels):
        return instances
    label_map = {label: name for name, label in map_class_names(labels, peer_labels).items()} | map_class_names(
        peer_labels, labels
    )
    return replace(
        instances,
        objects=replace(
            instances.objects, labels=np.array([label_map.get(label, label) for label in peer_labels], str)
        ),
    )
