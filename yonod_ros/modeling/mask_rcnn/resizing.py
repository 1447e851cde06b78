"""Resizes images to the network's input, and masks back to the source, as mmdetection does."""

import cv2
import numpy as np
import torch

from yonod_ros.core.frame import get_image_size
from yonod_ros.core.geometry.camera import Size

MASK_THRESHOLD = 0.5
SIZE_MULTIPLE = 32


def resize_keep_ratio(image: np.ndarray, limits: Size) -> tuple[np.ndarray, np.ndarray]:
    """Scale `image` until its longer or shorter edge meets one of `limits`.

    Also return the factors for x1, y1, x2, y2.
    """
    size = get_image_size(image)
    new_size = compute_resized_size(size, limits)
    factors = np.tile(np.divide(new_size, size), 2).astype(np.float32)
    return cv2.resize(image, new_size, interpolation=cv2.INTER_LINEAR), factors


def compute_resized_size(size: Size, limits: Size) -> Size:
    scale = min(max(limits) / max(size), min(limits) / min(size))
    width, height = (max(1, int(length * scale + 0.5)) for length in size)
    return width, height


def compute_padded_length(length: int) -> int:
    return -(-length // SIZE_MULTIPLE) * SIZE_MULTIPLE


def paste_masks(probabilities: np.ndarray, boxes: np.ndarray, size: Size) -> np.ndarray:
    """Return (N, H, W) bool masks of `size`, from `probabilities` (N, M, M) that each cover one of `boxes` (N, 4)."""
    masks = np.zeros((len(boxes), size[1], size[0]), bool)
    for mask, box_mask, (x1, y1, x2, y2) in zip(masks, probabilities, boxes, strict=True):
        rows, row_weights = _compute_interpolation_weights(y1, y2, size[1], len(box_mask))
        columns, column_weights = _compute_interpolation_weights(x1, x2, size[0], len(box_mask))
        # In torch, because numpy's BLAS threads would contend with its own.
        row_tensor, mask_tensor, column_tensor = map(torch.from_numpy, (row_weights, box_mask, column_weights))
        mask[rows, columns] = (row_tensor @ mask_tensor @ column_tensor.T).numpy() >= MASK_THRESHOLD
    return masks


def _compute_interpolation_weights(start: float, end: float, limit: int, cell_count: int) -> tuple[slice, np.ndarray]:
    """Return the pixels that a box covers along one axis, and the (pixels, cells) weights that interpolate to them."""
    covered = slice(max(int(start), 0), min(int(end) + 1, limit))
    positions = (np.arange(covered.start, covered.stop) + 0.5 - start) / max(end - start, 1e-6) * cell_count - 0.5
    return covered, (1 - np.abs(positions[:, None] - np.arange(cell_count))).clip(min=0).astype(np.float32)
