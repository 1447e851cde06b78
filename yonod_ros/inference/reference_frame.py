"""A view of the simulated bedroom, on which compiled models are verified."""

import functools
from pathlib import Path

from yonod_ros.core.frame import Frame
from yonod_ros.core.image_files import read_depth, read_rgb

_DIRECTORY = Path(__file__).with_name("reference_images")
_INTRINSICS = (261.1, 261.1, 159.5, 119.5)
_UP = (0.0, -0.984, -0.177)


@functools.cache
def load_reference_frame() -> Frame:
    return Frame(read_rgb(_DIRECTORY / "rgb.jpg"), read_depth(_DIRECTORY / "depth.png"), _INTRINSICS, _UP)
