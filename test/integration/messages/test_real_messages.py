"""Decoding of messages from real bags."""

import numpy as np
import pytest

from yonod_ros.core.frame import convert_depth_to_meters
from yonod_ros.data.recordings.bags import Bag
from yonod_ros.messages.decoding import decode_color_message, decode_depth_message


def test_real_compressed_depth_equals_raw_depth(data_directory):
    [raw_record] = Bag(data_directory / "bags/spot_raw.bag").read_messages(["/spot/depth/frontleft/image"])
    [compressed_record] = Bag(data_directory / "bags/spot_compressedDepth.bag").read_messages(
        ["/spot/depth/frontleft/image/compressedDepth"]
    )
    expected = decode_depth_message(raw_record.message)
    assert (expected > 0).mean() > 0.1
    assert np.array_equal(
        decode_depth_message(compressed_record.message), np.where(expected > 10000, 0, expected)
    )  # the encoder's depth_max


@pytest.mark.parametrize(("name", "count"), [("spot_raw", 4), ("realsense_sdk_single_depth_color", 3)])
def test_every_image_of_real_bags_decodes(data_directory, name, count):
    bag = Bag(data_directory / f"bags/{name}.bag")
    records = list(
        bag.read_messages([name for name, topic in bag.topics.items() if topic.type == "sensor_msgs/msg/Image"])
    )
    assert (len(records), bag.read_errors) == (count, set())
    for topic, _, message in records:
        if "depth" in topic.lower():
            meters = convert_depth_to_meters(decode_depth_message(message))
            assert 0.3 < np.median(meters[meters > 0]) < 5
        else:
            assert decode_color_message(message).shape == (message.height, message.width, 3)
            assert decode_color_message(message).std() > 1


# Whatever the bytes, a decoder gives an image or an InputError.
