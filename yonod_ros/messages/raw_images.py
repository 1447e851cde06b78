"""Decodes sensor_msgs/Image."""

from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import validate_image_size
from yonod_ros.messages.types import ImageMessage


class PixelLayout(NamedTuple):
    """The memory layout of one image encoding."""

    dtype: str
    channels: int
    rgb_conversion: int | None = None  # OpenCV's color conversion code
    rows_per_pixel_row: float = 1  # planar YUV keeps its color in extra rows
    requires_even_width: bool = False


# OpenCV names a Bayer pattern by its second row, from the second column; ROS names it by its corner.
BAYER_CONVERSIONS = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_UYVY = PixelLayout("u1", 2, cv2.COLOR_YUV2RGB_UYVY, requires_even_width=True)
_YUYV = PixelLayout("u1", 2, cv2.COLOR_YUV2RGB_YUY2, requires_even_width=True)

COLOR_LAYOUTS: dict[str, PixelLayout] = {
    f"{name}{bits}": PixelLayout(dtype, channels, conversion)
    for bits, dtype in ((8, "u1"), (16, "u2"))
    for name, channels, conversion in (
        ("rgb", 3, None),
        ("bgr", 3, cv2.COLOR_BGR2RGB),
        ("rgba", 4, cv2.COLOR_RGBA2RGB),
        ("bgra", 4, cv2.COLOR_BGRA2RGB),
        ("mono", 1, cv2.COLOR_GRAY2RGB),
        *((f"bayer_{pattern}", 1, conversion) for pattern, conversion in BAYER_CONVERSIONS.items()),
    )
} | {
    "8uc1": PixelLayout("u1", 1, cv2.COLOR_GRAY2RGB),
    "8uc3": PixelLayout("u1", 3, cv2.COLOR_BGR2RGB),  # an OpenCV matrix, published as it is
    "8uc4": PixelLayout("u1", 4, cv2.COLOR_BGRA2RGB),
    "yuv422": _UYVY,
    "uyvy": _UYVY,
    "yuv422_yuy2": _YUYV,
    "yuyv": _YUYV,
    "nv12": PixelLayout("u1", 1, cv2.COLOR_YUV2RGB_NV12, 1.5, requires_even_width=True),
    "nv21": PixelLayout("u1", 1, cv2.COLOR_YUV2RGB_NV21, 1.5, requires_even_width=True),
}
DEPTH_LAYOUTS = {"16uc1": PixelLayout("u2", 1), "mono16": PixelLayout("u2", 1), "32fc1": PixelLayout("f4", 1)}


def decode_raw_color(message: ImageMessage, bit_depth: int = 16) -> np.ndarray:
    """Return the pixels of `message` as (H, W, 3) uint8 RGB. A 16-bit encoding uses its lowest `bit_depth` bits."""
    layout = get_color_layout(message.encoding)
    return convert_to_rgb(_view_pixels(message, layout), layout, bit_depth)


def measure_bit_depth(message: ImageMessage) -> int | None:
    """Return how many bits the values of a 16-bit color `message` need: 10, 12, 14 or 16. None if it has 8 bits."""
    if (layout := get_color_layout(message.encoding)).dtype != "u2":
        return None
    samples = _view_pixels(message, layout)[::7, ::7]
    used_bits = int(np.bitwise_or.reduce(samples[..., :3] if layout.channels > 1 else samples, axis=None))
    if not used_bits & 3:  # the values are shifted to the high bits already, or the image is black
        return 16 if used_bits else 10
    return next(bit_depth for bit_depth in (10, 12, 14, 16) if used_bits < 1 << bit_depth)


def decode_raw_depth(message: ImageMessage) -> np.ndarray:
    """Return the pixels of `message` as (H, W) uint16 millimeters or float32 meters."""
    if (layout := DEPTH_LAYOUTS.get(message.encoding.lower())) is None:
        raise InputError(f"encoding '{message.encoding}' is not depth, which is 16UC1, mono16 or 32FC1")
    return _view_pixels(message, layout)


def get_color_layout(encoding: str) -> PixelLayout:
    """Return the layout of the ROS color `encoding`, or raise an `InputError` if it is not one."""
    if (layout := COLOR_LAYOUTS.get(encoding.lower())) is None:
        problem = "is depth: is this the depth topic?" if encoding.lower() in DEPTH_LAYOUTS else "is not supported"
        raise InputError(f"encoding '{encoding}' {problem}")
    return layout


def convert_to_rgb(pixels: np.ndarray, layout: PixelLayout, bit_depth: int = 16) -> np.ndarray:
    """Convert `pixels` in `layout` to (H, W, 3) uint8 RGB. 16-bit pixels use their lowest `bit_depth` bits."""
    if pixels.dtype != np.uint8:
        pixels = np.minimum(pixels >> (bit_depth - 8), 255).astype(np.uint8)
    return pixels if layout.rgb_conversion is None else cv2.cvtColor(pixels, layout.rgb_conversion)


def _view_pixels(message: ImageMessage, layout: PixelLayout) -> np.ndarray:
    """Return a view of the message's buffer, or a copy if its byte order or padding requires one."""
    width, height, step = message.width, message.height, message.step
    validate_image_size(width, height, "image")
    row_count = height * layout.rows_per_pixel_row
    if row_count % 1 or (layout.requires_even_width and width % 2):
        raise InputError(
            f"a {message.encoding} image cannot be {width}x{height}: its color is shared by pairs of pixels"
        )
    dtype = np.dtype((">" if message.is_bigendian else "<") + layout.dtype)
    pixel_bytes = dtype.itemsize * layout.channels
    if step < width * pixel_bytes:
        raise InputError(
            f"step is {step} bytes, but a row of {width} {message.encoding} pixels takes {width * pixel_bytes}"
        )
    if len(message.data) != step * row_count:
        raise InputError(
            f"data holds {len(message.data)} bytes, but {row_count:.0f} rows of step {step} take {step * row_count:.0f}"
        )
    pixels: np.ndarray = np.ndarray(
        (int(row_count), width, layout.channels), dtype, message.data, strides=(step, pixel_bytes, dtype.itemsize)
    )
    return np.require(pixels[..., 0] if layout.channels == 1 else pixels, layout.dtype, ["C", "A"])
