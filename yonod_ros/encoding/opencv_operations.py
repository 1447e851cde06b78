"""Operations on NumPy arrays. Planes are (B, H, W) float32, and images are (B, H, W, 3) uint8."""

import math
from collections.abc import Callable

import cv2
import numpy as np

arccos, copysign, sqrt, concatenate = np.arccos, np.copysign, np.sqrt, np.concatenate


def compute_valid_mask(depth: np.ndarray) -> np.ndarray:
    """Return planes that are 1 where `depth` is positive, and 0 elsewhere."""
    return _map_batch(depth, lambda plane: cv2.threshold(plane, 0, 1, cv2.THRESH_BINARY)[1])


def can_have_holes(depth: np.ndarray) -> bool:
    return bool(depth.min() <= 0)


def resize_planes(planes: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize `planes` to (B, `height`, `width`) by bilinear interpolation."""
    return _map_batch(planes, lambda plane: cv2.resize(plane, (width, height)))


def compute_block_means(planes: np.ndarray, block_size: int) -> np.ndarray:
    """Average `planes` over square blocks of `block_size` pixels. The last block may extend past the image."""
    height, width = (-(-length // block_size) for length in planes.shape[1:])
    bottom, right = height * block_size - planes.shape[1], width * block_size - planes.shape[2]

    def average_plane(plane: np.ndarray) -> np.ndarray:
        plane = cv2.copyMakeBorder(plane, 0, bottom, 0, right, cv2.BORDER_CONSTANT) if bottom or right else plane
        return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)

    means = _map_batch(planes, average_plane)
    if bottom or right:
        means[:, -1] *= block_size / (block_size - bottom)
        means[:, :, -1] *= block_size / (block_size - right)
    return means


def apply_box_filter(planes: np.ndarray) -> np.ndarray:
    """Average `planes` over each pixel's 3x3 neighborhood, with zero padding."""
    kernel = np.full(3, 1 / 3, np.float32)  # cv2.blur's running sums would leave nonzero residues in holes
    return _map_batch(planes, lambda plane: cv2.sepFilter2D(plane, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT))


def merge_channels(*channels: np.ndarray) -> np.ndarray:
    """Merge three planes, clipped to 0..1, into images."""
    planes = (channel.reshape(-1, channel.shape[2]) for channel in channels)
    pixels = cv2.merge([cv2.addWeighted(plane, 255, plane, 0, 0, dtype=cv2.CV_8U) for plane in planes])  # it saturates
    return pixels.reshape(*channels[0].shape, 3)


def resize_images(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize `images` to (B, `height`, `width`, 3) by bilinear interpolation."""
    return _map_batch(images, lambda image: cv2.resize(image, (width, height)))


def blur_images(images: np.ndarray, weight: float) -> np.ndarray:
    """Filter `images` along both axes with the kernel `weight`, 1 - 2 `weight`, `weight`. `weight` is under 1/3."""
    sigma = math.sqrt(-0.5 / math.log(weight / (1 - 2 * weight)))  # this filter is faster than the general one
    return _map_batch(images, lambda image: cv2.GaussianBlur(image, (3, 3), sigma, borderType=cv2.BORDER_REPLICATE))


def pad_images(images: np.ndarray, bottom: int, right: int, value: int) -> np.ndarray:
    """Return a copy of `images` with `bottom` more rows and `right` more columns of `value`."""
    return _map_batch(
        images, lambda image: cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(value,) * 3)
    )


def _map_batch(batch: np.ndarray, operation: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return operation(batch[0])[None] if len(batch) == 1 else np.stack(list(map(operation, batch)))
