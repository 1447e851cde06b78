"""Decodes sensor_msgs/CompressedImage: image_transport's `compressed` and `compressedDepth`."""

import struct

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.image_files import decode_image
from yonod_ros.messages.raw_images import COLOR_LAYOUTS, convert_to_rgb, get_color_layout
from yonod_ros.messages.rvl import decode_rvl
from yonod_ros.messages.types import CompressedImageMessage

_DEPTH_HEADER = struct.Struct("<iff")  # a format number, then A and B of depth = A / (value - B)


def decode_compressed_color(message: CompressedImageMessage) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB. The format of `message` is like "rgb8; jpeg compressed bgr8", or "jpeg"."""
    original_encoding, format_words = _parse_format(message)
    if "compresseddepth" in format_words or original_encoding in ("16uc1", "32fc1"):
        raise InputError(f"format '{message.format}' is depth: is this the depth topic?")
    pixels = decode_image(np.frombuffer(message.data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels.ndim == 2:
        return convert_to_rgb(
            pixels,
            get_color_layout(original_encoding) if original_encoding.startswith("bayer") else COLOR_LAYOUTS["mono8"],
        )
    return convert_to_rgb(
        pixels, COLOR_LAYOUTS["rgb8" if format_words and format_words[-1].startswith("rgb") else "bgr8"]
    )


def decode_compressed_depth(message: CompressedImageMessage) -> np.ndarray:
    """Return the pixels of `message` as (H, W) uint16 millimeters or float32 meters."""
    original_encoding, format_words = _parse_format(message)
    data = np.frombuffer(message.data, np.uint8)
    if "compresseddepth" not in format_words:
        return _decode_16_bit_image(data, message)
    if len(data) <= _DEPTH_HEADER.size:
        raise InputError("the compressedDepth data is truncated")
    payload = data[_DEPTH_HEADER.size :]
    values = decode_rvl(payload) if "rvl" in format_words else _decode_16_bit_image(payload, message)
    if original_encoding != "32fc1":
        return values
    _, scale, offset = _DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, np.float32(scale) / (values.astype(np.float32) - np.float32(offset)), np.float32(0))


def _parse_format(message: CompressedImageMessage) -> tuple[str, list[str]]:
    original_encoding, _, rest = message.format.lower().rpartition(";")
    return original_encoding.strip(), rest.split()


def _decode_16_bit_image(data: np.ndarray, message: CompressedImageMessage) -> np.ndarray:
    values = decode_image(data, cv2.IMREAD_UNCHANGED)
    if values.dtype != np.uint16 or values.ndim != 2:
        raise InputError(f"format '{message.format}' does not hold one 16-bit channel; depth needs compressedDepth")
    return values
