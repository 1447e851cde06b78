"""The `instances` payload, and the selection of a peer's message."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from test_support.fusion import create_cubes, create_instance_message
from yonod_ros import InputError, Modality
from yonod_ros.fusion.instances import BORDER_FEATURE_COUNT, MAX_INSTANCE_COUNT, MAX_LABEL_COUNT
from yonod_ros.fusion.payload import MAX_PAYLOAD_BYTES, deserialize_payload, serialize_payload
from yonod_ros.fusion.peers import FrameTimestamps, Peer

IDENTITY_TRANSFORMS = SimpleNamespace(frame_id="robot", lookup_optical_from=lambda *_: np.eye(4))


def create_payload_with_length(meters):
    payload = serialize_payload(create_instance_message(create_cubes(("bed", 0.5, 0))))
    return payload.replace(np.float16([1, 1, 1]).tobytes(), np.float16([meters, 1, 1]).tobytes())


def test_payload_round_trip_keeps_values():
    original = create_instance_message(create_cubes(("chair", 0.9, -1.234), ("canapé", 0.2, 5)))
    parsed = deserialize_payload(serialize_payload(original))
    assert (parsed.stamp, parsed.frame_id, parsed.instances.modality) == (10.0, "wall", Modality.DHS)
    assert parsed.instances.objects.labels.tolist() == ["chair", "canapé"]
    assert parsed.instances.objects.boxes == pytest.approx(original.instances.objects.boxes, abs=0.002)
    assert parsed.instances.features == pytest.approx(original.instances.features, abs=0.07)
    assert parsed.pose == pytest.approx(original.pose, abs=1e-6)
    assert len(deserialize_payload(serialize_payload(create_instance_message(create_cubes()))).instances.objects) == 0


@pytest.mark.parametrize(("name", "keeps_all"), [("c", True), ("a long name " * 10, False)])
def test_largest_frame_fits_in_payload(name, keeps_all):
    cubes = create_cubes(*((f"{name}{index}", 1 - index / 100, index) for index in range(MAX_INSTANCE_COUNT)))
    payload = serialize_payload(create_instance_message(cubes, MAX_LABEL_COUNT + BORDER_FEATURE_COUNT))
    labels = deserialize_payload(payload).instances.objects.labels.tolist()
    assert len(payload) <= MAX_PAYLOAD_BYTES < 4096
    assert (labels, len(labels) == MAX_INSTANCE_COUNT) == (cubes.labels.tolist()[: len(labels)], keeps_all)


@pytest.mark.parametrize(
    ("payload", "now", "stamp", "expected_message"),
    [
        (None, 0, 10, "silent: nothing has arrived"),
        (serialize_payload(create_instance_message(create_cubes())), 0.7, 10, "silent: nothing has arrived for 0.7 s"),
        (serialize_payload(create_instance_message(create_cubes())), 0, 10.6, "late by 0.60 s"),
        (serialize_payload(create_instance_message(create_cubes())), 0, 7, "ahead by 3.00 s.*clocks"),
        (b"", 0, 10, "no instances of yonod"),
        (b"YOI\x02" + bytes(50), 0, 10, "version 2, and this release reads 1"),
        (bytes(5000), 0, 10, "longer than 3800 bytes"),
        (create_payload_with_length(math.nan), 0, 10, "out of range"),
        (create_payload_with_length(60_000), 0, 10, "out of range"),
        (serialize_payload(create_instance_message(create_cubes(("bed", 0.5, 0))))[:-1], 0, 10, "damaged"),
    ],
    ids=range(10),
)
def test_unusable_peer_error_names_cause(payload, now, stamp, expected_message):
    peer = Peer("/wall")
    if payload is not None:
        peer.receive_payload(payload, 0.0)
    with pytest.raises(InputError, match=expected_message):
        peer.get_observation(FrameTimestamps(stamp, now), now, 0.5, IDENTITY_TRANSFORMS)


def test_peer_message_nearest_to_frame_stamp_is_selected():
    peer = Peer("/wall")
    for frame_index in range(30):
        peer.receive_payload(
            serialize_payload(
                create_instance_message(create_cubes(("bed", 0.5, frame_index)), stamp=10 + frame_index / 10)
            ),
            frame_index / 10,
        )
    instances, _ = peer.get_observation(FrameTimestamps(10.52, 0.55), 3.0, 0.5, IDENTITY_TRANSFORMS)
    assert (instances.objects.boxes[0, 0], instances.age_s) == (5, pytest.approx(0.02))
    with pytest.raises(InputError, match=r"it is ahead by 0\.70 s"):  # the frame has just arrived
        peer.get_observation(FrameTimestamps(12.2, 2.95), 3.0, 0.5, IDENTITY_TRANSFORMS)


def test_implausible_box_is_not_serialized():
    original = create_instance_message(create_cubes(("bed", 0.9, 500), ("chair", 0.5, 1)))
    assert deserialize_payload(serialize_payload(original)).instances.objects.labels.tolist() == ["chair"]
