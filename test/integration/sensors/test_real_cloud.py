"""A point cloud from a real sensor."""

import numpy as np
import pytest

from test_support.messages import create_cloud_message
from test_support.stream_harness import StreamHarness
from yonod_ros.messages.input_topics import InputTopic


def decompress_lzf(compressed_bytes):
    decompressed, offset = bytearray(), 0
    while offset < len(compressed_bytes):
        control, offset = compressed_bytes[offset], offset + 1
        if control < 32:
            decompressed += compressed_bytes[offset : offset + control + 1]
            offset += control + 1
            continue
        length = control >> 5
        if length == 7:
            length, offset = length + compressed_bytes[offset], offset + 1
        distance, offset = ((control & 31) << 8) + compressed_bytes[offset] + 1, offset + 1
        decompressed += (decompressed[-distance:][: length + 2] * (length // distance + 3))[: length + 2]
    return bytes(decompressed)


def test_real_organized_cloud_gives_depth_color_and_intrinsics(pipeline, data_directory):
    body = (data_directory / "clouds/office1.pcd").read_bytes().partition(b"DATA binary_compressed\n")[2]
    planes = np.frombuffer(decompress_lzf(body[8 : 8 + int.from_bytes(body[:4], "little")]), np.float32).reshape(
        4, 480, 640
    )
    rgb = planes[3, ..., None].view(np.uint8)[..., 2::-1]
    frame = (
        StreamHarness(pipeline)
        .send_and_wait({InputTopic.POINTS: create_cloud_message(planes[:3].transpose(1, 2, 0), rgb)})
        .captured_frame.frame
    )
    assert frame.intrinsics == pytest.approx((525, 525, 320, 240), abs=0.6)
    assert np.array_equal(frame.depth, np.nan_to_num(planes[2]))
    assert np.array_equal(frame.rgb, rgb)
