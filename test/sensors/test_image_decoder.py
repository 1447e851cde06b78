"""Color images that decode without an error, but not to what the camera saw."""

import cv2
import numpy as np
import pytest

from test_support.frames import add_color_noise
from test_support.messages import create_compressed_image, create_raw_image
from test_support.stream_harness import StreamHarness, create_stub_pipeline
from yonod_ros.messages.input_topics import InputTopic


def send_color(message):
    harness = StreamHarness(create_stub_pipeline())
    frame_result = harness.send_and_wait({InputTopic.RGB: message})
    return frame_result and frame_result.captured_frame.frame.rgb, harness


@pytest.mark.parametrize("restart_interval", [0, 40])
def test_jpeg_that_lost_its_middle_is_dropped(bedroom_view, restart_interval):
    options = [cv2.IMWRITE_JPEG_RST_INTERVAL, restart_interval]
    jpeg = cv2.imencode(".jpg", add_color_noise(bedroom_view.frame.rgb), options)[1].tobytes()
    rgb, harness = send_color(create_compressed_image("jpeg", jpeg[: len(jpeg) // 4] + jpeg[-200:]))
    assert (rgb, harness.stream.drop_counts["bad"]) == (None, 1)
    assert harness.has_warning("corrupt or truncated")


def test_jpeg_that_really_ends_in_gray_is_used(bedroom_view):
    image = bedroom_view.frame.rgb.copy()
    image[400:] = 128
    rgb, _ = send_color(create_compressed_image("jpeg", cv2.imencode(".jpg", image)[1].tobytes()))
    assert (rgb[-1] == 128).all()


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_fewer_bits_in_16_bit_encoding_are_scaled_and_reported(bedroom_view, bit_depth):
    expected = bedroom_view.frame.rgb
    rgb, harness = send_color(create_raw_image(expected.astype(np.uint16) << (bit_depth - 8) | 1, "rgb16"))
    assert np.array_equal(rgb, expected)
    assert harness.has_warning(f"read as {bit_depth}-bit data") == (bit_depth < 16)
