"""Decoding of Image, CompressedImage and PointCloud2 messages."""

import contextlib
import dataclasses
import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from test_support.frames import downsample_frame, unproject_frame
from test_support.messages import (
    create_cloud_message,
    create_compressed_image,
    create_raw_image,
    encode_png,
    encode_rvl,
    pack_depth_header,
)
from yonod_ros import InputError
from yonod_ros.core.frame import convert_depth_to_meters
from yonod_ros.messages.decoding import decode_color_message, decode_depth_message
from yonod_ros.messages.point_clouds import decode_cloud_color, decode_cloud_points
from yonod_ros.messages.raw_images import COLOR_LAYOUTS, DEPTH_LAYOUTS
from yonod_ros.sensors.organized_cloud import recover_depth_image

ORANGE = np.full((6, 8, 3), (200, 120, 40), np.uint8)
ORANGE_YUV = (132, 81, 169)  # BT.601, studio range
RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
DEPTH_MM = np.array([[2500, 0, 65535], [1, 300, 65534]], np.uint16)
DEPTH_M = [[2.5, 0, 0], [0.001, 0.3, 65.534]]


@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (3, False), (5, True)])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("order", ["rgb", "bgr", "rgba", "bgra"])
def test_color_decodes_in_each_channel_order(order, bits, padding, big_endian):
    pixels = np.dstack([RGB, RGB[..., 0]])[..., ["rgba".index(channel) for channel in order]]
    pixels = pixels if bits == 8 else pixels.astype(np.uint16) * 256 + 7
    assert np.array_equal(
        decode_color_message(create_raw_image(pixels, f"{order}{bits}", padding=padding, big_endian=big_endian)), RGB
    )


def test_mono_and_opencv_encodings_decode():
    gray = RGB[..., 0]
    for message in (
        create_raw_image(gray, "mono8"),
        create_raw_image(gray, "8UC1"),
        create_raw_image(gray.astype(np.uint16) << 8, "MONO16"),
    ):
        assert np.array_equal(decode_color_message(message), np.dstack([gray] * 3))
    assert np.array_equal(decode_color_message(create_raw_image(RGB[..., ::-1], "8UC3")), RGB)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_decode(pattern):
    mosaic = np.tile(ORANGE[0, 0, ["rgb".index(channel) for channel in pattern]].reshape(2, 2), (3, 4))
    assert np.array_equal(decode_color_message(create_raw_image(mosaic, f"bayer_{pattern}8", padding=1)), ORANGE)
    assert np.array_equal(
        decode_color_message(create_raw_image(mosaic.astype(np.uint16) << 8, f"bayer_{pattern}16")), ORANGE
    )
    assert np.array_equal(
        decode_color_message(create_compressed_image(f"bayer_{pattern}8; png compressed ", encode_png(mosaic))), ORANGE
    )


@pytest.mark.parametrize(
    ("encoding", "order"), [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("yuyv", "yuyv")]
)
def test_packed_yuv_decodes(encoding, order):
    pair = np.array([ORANGE_YUV["yuv".index(channel)] for channel in order], np.uint8).reshape(1, 2, 2)
    assert decode_color_message(create_raw_image(np.tile(pair, (6, 4, 1)), encoding, padding=2)).astype(
        int
    ) == pytest.approx(ORANGE.astype(int), abs=2)


@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", ORANGE_YUV[1:]), ("nv21", ORANGE_YUV[:0:-1])])
def test_planar_yuv_decodes(encoding, chroma):
    planes = np.vstack([np.full((6, 8), ORANGE_YUV[0]), np.tile(chroma, (3, 4))]).astype(np.uint8)
    assert decode_color_message(create_raw_image(planes, encoding, height=6)).astype(int) == pytest.approx(
        ORANGE.astype(int), abs=2
    )


@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (3, True), (1, False)])
def test_depth_unit_follows_encoding(padding, big_endian):
    floats = np.array([[2.5, np.nan, np.inf], [-np.inf, -1, 0]], np.float32)
    for pixels, encoding, meters in (
        (DEPTH_MM, "16UC1", DEPTH_M),
        (DEPTH_MM, "mono16", DEPTH_M),
        (floats, "32FC1", [[2.5, 0, 0], [0] * 3]),
    ):
        decoded = decode_depth_message(create_raw_image(pixels, encoding, padding=padding, big_endian=big_endian))
        assert convert_depth_to_meters(decoded) == pytest.approx(np.array(meters))


@pytest.mark.parametrize(
    ("decode", "message", "expected_message"),
    [
        (decode_color_message, create_raw_image(DEPTH_MM, "16UC1"), "'16UC1' is depth"),
        (decode_color_message, create_compressed_image("16UC1; compressedDepth png", b"x"), "is depth"),
        (decode_color_message, create_raw_image(RGB, "hsv8"), "'hsv8' is not supported"),
        (decode_color_message, create_raw_image(RGB[:, :7, :2], "yuyv"), "cannot be 7x6"),
        (decode_color_message, create_compressed_image("h264", b"\0\0\0\1"), "not an image"),
        (decode_color_message, create_compressed_image("png", encode_png(RGB)[:-30]), "corrupt or truncated"),
        (decode_depth_message, create_raw_image(RGB[..., 0], "mono8"), "'mono8' is not depth"),
        (
            decode_depth_message,
            create_compressed_image("16UC1; jpeg compressed mono8", encode_png(RGB[..., 0])),
            "one 16-bit channel",
        ),
        (
            decode_depth_message,
            dataclasses.replace(create_raw_image(DEPTH_MM, "16UC1"), step=3),
            "step is 3 bytes, but a row of 3 16UC1 pixels takes 6",
        ),
        (
            decode_depth_message,
            dataclasses.replace(create_raw_image(DEPTH_MM, "16UC1"), height=3),
            "data holds 12 bytes",
        ),
        (decode_depth_message, dataclasses.replace(create_raw_image(DEPTH_MM, "16UC1"), width=0), "empty"),
        (decode_depth_message, create_compressed_image("16UC1; compressedDepth", b""), "is truncated"),
        (
            decode_depth_message,
            create_compressed_image("16UC1; compressedDepth rvl", pack_depth_header() + encode_rvl(RGB[..., 0])[:-8]),
            "RVL",
        ),
    ],
)
def test_invalid_message_error_names_cause(decode, message, expected_message):
    with pytest.raises(InputError, match=expected_message):
        decode(message)


def create_png_with_header_size(width, height):
    data = bytearray(encode_png(DEPTH_MM))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize("edge_length", [5000, 12000, 2**31 - 1])
def test_size_above_limit_is_rejected_before_allocation(edge_length):
    attempts = [
        (
            decode_depth_message,
            dataclasses.replace(create_raw_image(DEPTH_MM, "16UC1"), width=edge_length, height=edge_length),
        ),
        (
            decode_depth_message,
            create_compressed_image(
                "16UC1; compressedDepth rvl", pack_depth_header() + struct.pack("<III", edge_length, edge_length, 0)
            ),
        ),
        (
            decode_depth_message,
            create_compressed_image(
                "16UC1; compressedDepth png",
                pack_depth_header() + create_png_with_header_size(edge_length, edge_length),
            ),
        ),
        (decode_color_message, create_compressed_image("png", create_png_with_header_size(edge_length, edge_length))),
        (
            decode_cloud_points,
            dataclasses.replace(create_cloud_message(np.ones((2, 2, 3))), width=edge_length, height=edge_length),
        ),
        (
            decode_cloud_points,
            dataclasses.replace(create_cloud_message(np.ones((1, 2, 3))), width=edge_length * edge_length),
        ),
    ]
    tracemalloc.start()
    for decode, message in attempts:
        with pytest.raises(InputError, match="limit"):
            decode(message)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_image_of_4k_decodes():
    assert decode_color_message(create_raw_image(np.zeros((3072, 4096, 4), np.uint8), "bgra8")).shape == (3072, 4096, 3)


@pytest.mark.parametrize("format", ["png", "rgb8; png compressed bgr8", "bgra8; png compressed bgr8", ""])
def test_compressed_color_decodes(format):
    assert np.array_equal(decode_color_message(create_compressed_image(format, encode_png(RGB[..., ::-1]))), RGB)


def test_jpeg_decodes_and_truncated_jpeg_is_rejected(bedroom_view):
    jpeg = cv2.imencode(".jpg", bedroom_view.frame.rgb[..., ::-1])[1].tobytes()
    assert (
        np.abs(decode_color_message(create_compressed_image("jpeg", jpeg)).astype(int) - bedroom_view.frame.rgb).mean()
        < 2
    )
    with pytest.raises(InputError, match="corrupt or truncated"):
        decode_color_message(create_compressed_image("jpeg", jpeg[: len(jpeg) // 2]))


@pytest.mark.parametrize(("codec", "encode"), [("", encode_png), (" png", encode_png), (" rvl", encode_rvl)])
def test_compressed_depth_decodes(codec, encode):
    uninitialized_header = pack_depth_header(np.nan, 5)  # the encoder never sets them for 16-bit depth
    assert np.array_equal(
        decode_depth_message(
            create_compressed_image(f"16UC1; compressedDepth{codec}", uninitialized_header + encode(DEPTH_MM))
        ),
        DEPTH_MM,
    )
    meters = np.array([[0.5, 2.5, 9.0]])
    quantized = np.c_[10100 / meters - 1009, 0].astype(np.uint16)
    decoded = decode_depth_message(
        create_compressed_image(f"32FC1; compressedDepth{codec}", pack_depth_header(10100, -1009) + encode(quantized))
    )
    assert decoded == pytest.approx(np.c_[meters, 0], rel=1e-3)


def test_nearly_empty_rvl_image_decodes():
    depth = np.zeros((480, 640), np.uint16)
    depth[100, 7] = 1234
    assert np.array_equal(
        decode_depth_message(
            create_compressed_image("16UC1; compressedDepth rvl", pack_depth_header() + encode_rvl(depth))
        ),
        depth,
    )


@given(
    arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.just(0) | st.integers(0, 65535))
)
def test_rvl_round_trip_is_lossless(depth):
    assert np.array_equal(
        decode_depth_message(
            create_compressed_image("16UC1; compressedDepth rvl", pack_depth_header() + encode_rvl(depth))
        ),
        depth,
    )


@pytest.mark.parametrize("layout", [{}, {"byte_order": ">"}, {"dtype_code": "f8", "padding": 5}])
@pytest.mark.parametrize("has_body_axes", [False, True])
def test_organized_cloud_gives_depth_image_and_camera(bedroom_view, layout, has_body_axes):
    frame = downsample_frame(bedroom_view.frame, 4)
    points = unproject_frame(frame)
    points[10:30, 40:70] = np.nan
    message = create_cloud_message(
        points[..., [2, 0, 1]] * (1, -1, -1) if has_body_axes else points, frame.rgb, **layout
    )
    depth, camera_model = recover_depth_image(message, decode_cloud_points(message), None)
    assert convert_depth_to_meters(depth) == pytest.approx(np.nan_to_num(points[..., 2]))
    assert (camera_model.intrinsics, camera_model.has_body_axes) == (
        pytest.approx(frame.intrinsics, abs=0.01),
        has_body_axes,
    )
    assert np.array_equal(decode_cloud_color(message), frame.rgb)


def test_shuffled_cloud_is_not_organized(bedroom_view):
    message = create_cloud_message(
        np.random.default_rng(0).permutation(unproject_frame(downsample_frame(bedroom_view.frame, 4)))
    )
    assert recover_depth_image(message, decode_cloud_points(message), None) is None


# For any bytes, a decoder returns an image or raises an InputError.

sizes = st.integers(0, 12) | st.sampled_from([2**16, 2**32 - 1])


@given(
    st.sampled_from([*COLOR_LAYOUTS, *DEPTH_LAYOUTS, ""]),
    sizes,
    sizes,
    st.integers(0, 100),
    st.integers(-1, 1),
    st.booleans(),
)
def test_fuzzed_image_decodes_or_raises_input_error(encoding, width, height, step, extra_byte_count, big_endian):
    data = np.ones(max(0, min(step * height, 2000) + extra_byte_count), np.uint8)
    message = dataclasses.replace(
        create_raw_image(RGB, encoding, big_endian=big_endian), width=width, height=height, step=step, data=data
    )
    for decode in (decode_color_message, decode_depth_message):
        with contextlib.suppress(InputError):
            assert decode(message).shape[:2] == (height, width)


@pytest.mark.parametrize(
    ("decode", "format", "valid_bytes"),
    [
        (decode_depth_message, "16UC1; compressedDepth rvl", pack_depth_header() + encode_rvl(RGB[..., 0] // 64 * 50)),
        (decode_depth_message, "32FC1; compressedDepth rvl", pack_depth_header(10100, -1009) + encode_rvl(DEPTH_MM)),
        (decode_depth_message, "32FC1; compressedDepth png", pack_depth_header(10100, -1009) + encode_png(DEPTH_MM)),
        (decode_color_message, "jpeg", cv2.imencode(".jpg", RGB)[1].tobytes()),
    ],
    ids=["rvl", "float rvl", "float png", "jpeg"],
)
def test_fuzzed_compressed_image_decodes_or_raises_input_error(decode, format, valid_bytes):
    rng, decoded = np.random.default_rng(0), 0
    for _ in range(1500):
        data = np.frombuffer(valid_bytes, np.uint8).copy()
        data[rng.integers(len(data), size=rng.integers(1, 4))] = rng.choice([0, 255, rng.integers(256)])
        with contextlib.suppress(InputError):
            assert decode(create_compressed_image(format, data[: rng.integers(len(data) * 8)].tobytes())).size
            decoded += 1
    assert 0 < decoded < 1500


@given(
    sizes, sizes, st.integers(0, 24), st.integers(0, 300), st.integers(0, 24), st.integers(0, 9), st.integers(0, 1000)
)
def test_fuzzed_cloud_decodes_or_raises_input_error(width, height, point_step, row_step, offset, datatype, seed):
    message = create_cloud_message(np.ones((2, 2, 3)), RGB[:2, :2])
    message.fields[seed % 4].offset, message.fields[seed % 4].datatype = offset, datatype
    data = np.random.default_rng(seed).integers(0, 256, 4000, dtype=np.uint8)
    message = dataclasses.replace(
        message, width=width, height=height, point_step=point_step, row_step=row_step, data=data
    )
    with contextlib.suppress(InputError):
        points = decode_cloud_points(message)
        assert points[0].size == width * height == decode_cloud_color(message).size // 3
        recover_depth_image(message, points, None)
