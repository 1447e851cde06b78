"""Decodes sensor_msgs/PointCloud2."""

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import MAX_PIXEL_COUNT, validate_image_size
from yonod_ros.core.geometry.projection import Points
from yonod_ros.messages.types import Message

FLOAT_FIELDS = {7: "f4", 8: "f8"}  # PointField's FLOAT32 and FLOAT64
PACKED_COLOR_FIELDS = ("rgb", "rgba")
COLOR_FIELDS = (*PACKED_COLOR_FIELDS, "bgr", "bgra", "argb", "color", "colour", "r", "g", "b", "red", "green", "blue")


def decode_cloud_points(message: Message) -> Points:
    """Return x, y and z of the cloud `message`, each (height, width), in meters in its frame.

    No other field is read.
    """
    if message.height > 1:
        validate_image_size(message.width, message.height, "cloud")
    elif message.width > MAX_PIXEL_COUNT:
        raise InputError(f"the cloud has {message.width:,} points; the limit is {MAX_PIXEL_COUNT:,}")
    fields = {field.name.lower(): field for field in message.fields}
    if any(name not in fields or fields[name].datatype not in FLOAT_FIELDS for name in "xyz"):
        raise InputError(f"a cloud needs the float fields x, y and z; this one has {', '.join(fields) or 'none'}")
    x, y, z = (_view_field(message, fields[name].offset, FLOAT_FIELDS[fields[name].datatype]) for name in "xyz")
    return x, y, z


def decode_cloud_color(message: Message) -> np.ndarray | None:
    """Return the packed color of the cloud `message` as (height, width, 3) uint8 RGB, or None if it has none."""
    for field in message.fields:
        if field.name.lower() in PACKED_COLOR_FIELDS:
            packed = _view_field(message, field.offset, "u4").astype("<u4", order="C")
            return (
                cv2.cvtColor(packed[..., None].view(np.uint8), cv2.COLOR_BGRA2RGB)
                if packed.size
                else np.empty((1, 0, 3), np.uint8)
            )
    return None


def _view_field(message: Message, offset: int, dtype_code: str) -> np.ndarray:
    dtype = np.dtype((">" if message.is_bigendian else "<") + dtype_code)
    width, height, point_step = message.width, message.height, message.point_step
    if not width * height:
        return np.empty((1, 0), dtype)
    if offset + dtype.itemsize > point_step:
        raise InputError(f"a field at offset {offset} does not fit in point_step {point_step}")
    row_step = max(message.row_step, width * point_step)  # some drivers leave it at zero
    if len(message.data) < row_step * height:
        raise InputError(f"data holds {len(message.data)} bytes, but {width}x{height} points take {row_step * height}")
    return np.ndarray((height, width), dtype, message.data, offset, (row_step, point_step))


def list_color_fields(message: Message) -> list[Message]:
    """Return the PointFields of the cloud `message` that hold color, in any of the spellings that drivers use."""
    return [field for field in message.fields if field.name.lower() in COLOR_FIELDS]
