"""Decodes an Image or a CompressedImage."""

import numpy as np

from yonod_ros.messages.compressed_images import decode_compressed_color, decode_compressed_depth
from yonod_ros.messages.raw_images import decode_raw_color, decode_raw_depth
from yonod_ros.messages.types import Message


def decode_color_message(message: Message) -> np.ndarray:
    """Return the pixels of `message`, an Image or a CompressedImage, as (H, W, 3) uint8 RGB."""
    return decode_compressed_color(message) if hasattr(message, "format") else decode_raw_color(message)


def decode_depth_message(message: Message) -> np.ndarray:
    """Return the pixels of `message`, an Image or a CompressedImage, as (H, W) uint16 mm or float32 m."""
    return decode_compressed_depth(message) if hasattr(message, "format") else decode_raw_depth(message)
