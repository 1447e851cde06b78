"""Fitting an image into the network's input, and mapping boxes between the two."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from yonod_ros.core.geometry.camera import Size
from yonod_ros.encoding.arrays import Array, get_operations

PADDING_VALUE = 114
MIN_TRANSPOSED_GAIN, MIN_SQUARE_GAIN = 1.1, 1.25  # of the scale. The square takes almost twice the time
MIN_SQUARE_EDGE_FACTOR, SQUARE_EDGE_MULTIPLE = 1.1, 32


@dataclass(frozen=True)
class Letterbox:
    """Scales `source_size` to fit `target_size` at the same aspect ratio, and pads on the right and at the bottom."""

    source_size: Size
    target_size: Size

    @cached_property
    def content_size(self) -> Size:
        """The size of the scaled image, before padding."""
        width, height = self.source_size
        scale = min(self.target_size[0] / width, self.target_size[1] / height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    @property
    def scale(self) -> tuple[float, float]:
        """The factors in x and y from source pixels to target pixels."""
        return self.content_size[0] / self.source_size[0], self.content_size[1] / self.source_size[1]

    def resize_images(self, images: Array) -> Array:
        """Resize `images`, (B, H, W, 3) uint8, to `content_size`, without aliasing."""
        operations, (width, height) = get_operations(images), self.content_size
        while images.shape[1] >= 2 * height and images.shape[2] >= 2 * width:
            images = operations.resize_images(images, images.shape[1] // 2, images.shape[2] // 2)
        if tuple(images.shape[1:3]) == (height, width):
            return images
        # This gives bilinear interpolation the variance of a triangle filter that is as wide as the new pixels.
        if (factor := min(images.shape[1] / height, images.shape[2] / width)) > 1:
            images = operations.blur_images(images, (factor**2 - 1) / 12)
        return operations.resize_images(images, height, width)

    def pad_images(self, images: Array) -> Array:
        """Pad `images` from `content_size` to `target_size`. It always copies, so results never share a buffer."""
        right, bottom = self.target_size[0] - self.content_size[0], self.target_size[1] - self.content_size[1]
        return get_operations(images).pad_images(images, bottom, right, PADDING_VALUE)

    def map_boxes_to_target(self, boxes: np.ndarray) -> np.ndarray:
        """Convert `boxes`, (N, 4) x1, y1, x2, y2, from source pixels to the network's."""
        return boxes * np.tile(np.array(self.scale, np.float32), 2)

    def map_boxes_to_source(self, boxes: np.ndarray) -> np.ndarray:
        """Convert `boxes`, (N, 4) x1, y1, x2, y2, from the network's pixels to the source's, clipped to the image."""
        (scale_x, scale_y), (width, height) = self.scale, self.source_size
        return np.minimum(np.maximum(boxes / (scale_x, scale_y, scale_x, scale_y), 0), (width, height, width, height))


def list_input_sizes(input_size: Size) -> list[Size]:
    """Return the sizes that a network of `input_size` may be run at: that one, its transpose, and a larger square."""
    edge_length = math.ceil(max(input_size) * MIN_SQUARE_EDGE_FACTOR / SQUARE_EDGE_MULTIPLE) * SQUARE_EDGE_MULTIPLE
    return [input_size, input_size[::-1], (edge_length, edge_length)]


@lru_cache(maxsize=256)
def select_other_input_size(input_size: Size, frame_size: Size, allows_larger_input: bool) -> Size | None:
    """Return a size that shrinks a frame of `frame_size` much less than `input_size` does, or None.

    It is `input_size` transposed or, with `allows_larger_input`, a larger square. Each size must be compiled.
    """
    *_, square_size = sizes = list_input_sizes(input_size)
    scale, transposed_scale, square_scale = (Letterbox(frame_size, size).scale[0] for size in sizes)
    if allows_larger_input and square_scale >= MIN_SQUARE_GAIN * max(scale, transposed_scale):
        return square_size
    return input_size[::-1] if transposed_scale >= MIN_TRANSPOSED_GAIN * scale else None
