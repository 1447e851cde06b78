"""Messages as camera drivers publish them, in rosbags' types."""

import dataclasses
import itertools
import struct

import cv2
import numpy as np

from test_support.frames import convert_to_millimeters
from yonod_ros.messages.builders import build_image
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.typestore import create_camera_info, create_header, create_message

COLOR_FRAME_ID = "color_optical"


def create_header_at(seconds=1.0, frame_id=COLOR_FRAME_ID):
    return create_header(round(seconds * 1e9), frame_id)


def create_image_message(pixels, seconds=1.0, frame_id=COLOR_FRAME_ID):
    return build_image(create_message, create_header_at(seconds, frame_id), pixels)


def create_raw_image(pixels, encoding, *, padding=0, big_endian=False, height=None):
    """Return an Image of `pixels`, with `padding` bytes after each row."""
    rows = (
        pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
        .view(np.uint8)
        .reshape(len(pixels), -1)
    )
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    fields = {"height": height or len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "data": rows.ravel()}
    return create_message(
        "sensor_msgs/msg/Image", header=create_header_at(), encoding=encoding, is_bigendian=int(big_endian), **fields
    )


def create_compressed_image(format, data, seconds=1.0):
    return create_message(
        "sensor_msgs/msg/CompressedImage",
        header=create_header_at(seconds),
        format=format,
        data=np.frombuffer(data, np.uint8),
    )


def encode_png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def pack_depth_header(scale=0.0, offset=0.0):
    """Return the header of compressedDepth, for depth = `scale` / (value - `offset`)."""
    return struct.pack("<iff", 0, scale, offset)


def create_info_message(intrinsics, size, frame_id=COLOR_FRAME_ID, **overrides):
    return dataclasses.replace(create_camera_info(create_header_at(1, frame_id), intrinsics, size), **overrides)


def create_cloud_message(
    points, rgb=None, *, frame_id=COLOR_FRAME_ID, seconds=1.0, byte_order="<", dtype_code="f4", padding=0
):
    """Return a PointCloud2 of `points` (H, W, 3), with the packed color `rgb` if it is given."""
    height, width = points.shape[:2]
    layout = [
        ("x", byte_order + dtype_code),
        ("y", byte_order + dtype_code),
        ("z", byte_order + dtype_code),
        ("unused", "u4"),
        ("rgb", byte_order + "u4"),
    ]
    table = np.zeros((height, width), layout)
    for axis, name in enumerate("xyz"):
        table[name] = points[..., axis]
    names = ["x", "y", "z"]
    if rgb is not None:
        table["rgb"] = rgb.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)
        names.append("rgb")
    datatypes = dict.fromkeys("xyz", 7 if dtype_code == "f4" else 8) | {"rgb": 7}
    fields = [
        create_message(
            "sensor_msgs/msg/PointField",
            name=name,
            offset=table.dtype.fields[name][1],
            datatype=datatypes[name],
            count=1,
        )
        for name in names
    ]
    rows = np.pad(table.view(np.uint8), ((0, 0), (0, padding)))
    shape = {"height": height, "width": width, "point_step": table.itemsize, "row_step": rows.shape[1]}
    return create_message(
        "sensor_msgs/msg/PointCloud2",
        header=create_header_at(seconds, frame_id),
        fields=fields,
        is_bigendian=byte_order == ">",
        data=rows.ravel(),
        is_dense=False,
        **shape,
    )


def create_imu_message(acceleration, quaternion=(0, 0, 0, 0), *, seconds=1.0, frame_id="imu", orientation_absent=False):
    def create_vector(values):
        return create_message("geometry_msgs/msg/Vector3", **dict(zip("xyz", map(float, values), strict=True)))

    return create_message(
        "sensor_msgs/msg/Imu",
        header=create_header_at(seconds, frame_id),
        orientation=create_message(
            "geometry_msgs/msg/Quaternion", **dict(zip("xyzw", map(float, quaternion), strict=True))
        ),
        orientation_covariance=np.array([-1.0 if orientation_absent else 0.0] + [0.0] * 8),
        angular_velocity=create_vector((0, 0, 0)),
        angular_velocity_covariance=np.zeros(9),
        linear_acceleration=create_vector(acceleration),
        linear_acceleration_covariance=np.zeros(9),
    )


def create_illuminance_message(lux):
    return create_message(
        "sensor_msgs/msg/Illuminance", header=create_header_at(), illuminance=float(lux), variance=0.0
    )


def create_camera_messages(frame, seconds, *, rgb=True, depth=True):
    """Return what an aligned RGB-D driver publishes for `frame`, by input topic."""
    camera_info_message = create_camera_info(create_header_at(seconds), frame.intrinsics, frame.size)
    messages = {}
    if rgb:
        messages |= {InputTopic.RGB_INFO: camera_info_message, InputTopic.RGB: create_image_message(frame.rgb, seconds)}
    if depth:
        messages |= {
            InputTopic.DEPTH_INFO: camera_info_message,
            InputTopic.DEPTH: create_image_message(convert_to_millimeters(frame.depth), seconds),
        }
    return messages


def encode_rvl(depth):
    """Return `depth` in RVL. This encoder is independent of the decoder, and writes one nibble at a time."""
    nibbles, previous = [], 0

    def append_integer(integer):
        while integer >= 8:
            nibbles.append(integer & 7 | 8)
            integer >>= 3
        nibbles.append(integer)

    values = depth.ravel().astype(np.int16).tolist()  # the C++ encoder takes its pixels as signed
    runs = [list(run) for _, run in itertools.groupby(values, bool)]
    runs = ([[]] if values[0] else []) + runs
    for zero_run, nonzero_run in itertools.zip_longest(runs[::2], runs[1::2], fillvalue=[]):
        append_integer(len(zero_run))
        append_integer(len(nonzero_run))
        for value in nonzero_run:
            append_integer((value - previous) << 1 ^ (value - previous) >> 31)
            previous = value
    text = "".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8)
    words = [int(text[start : start + 8], 16) for start in range(0, len(text), 8)]
    return struct.pack(f"<II{len(words)}I", *depth.shape[::-1], *words)


# Whatever the bytes, a decoder gives an image or an InputError.
