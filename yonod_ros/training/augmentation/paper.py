"""`augmentation=paper`. Like the authors' code, it transforms the encoded image.

That is geometrically exact: mirroring or cropping a DHS image gives the DHS of the mirrored or cropped camera.
"""

import numpy as np
from numpy.random import Generator

from yonod_ros.core.frame import get_image_size
from yonod_ros.core.geometry.camera import Size
from yonod_ros.modeling.mask_rcnn.resizing import resize_keep_ratio

# Lengths of the shorter edge, in pixels, at the paper's input size. They scale with `input_size`.
PAPER_SHORT_EDGE = 800
FINAL_SHORT_EDGES = range(480, 801, 32)
SHORT_EDGES_BEFORE_CROP = (400, 500, 600)
CROP_LENGTH_RANGE = (384, 600)


def apply_paper_augmentation(
    image: np.ndarray, boxes: np.ndarray, size_limits: Size, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Randomly flip, crop and resize an encoded image and its boxes.

    Args:
        image: (H, W, 3) uint8.
        boxes: (N, 4) x1, y1, x2, y2 in pixels. They keep their order, and one outside the crop becomes empty.
        size_limits: The model's `input_size`: the limits of the longer and the shorter edge.
        rng: The source of randomness.
    """
    long_edge, scale = max(size_limits), min(size_limits) / PAPER_SHORT_EDGE
    if rng.random() < 0.5:
        width, _ = get_image_size(image)
        image, boxes = image[:, ::-1], boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    if rng.random() < 0.5:
        image, box_factors = resize_keep_ratio(image, (long_edge, round(rng.choice(SHORT_EDGES_BEFORE_CROP) * scale)))
        size = np.array(get_image_size(image))
        min_crop_size, max_crop_size = (np.minimum(size, round(length * scale)) for length in CROP_LENGTH_RANGE)
        width, height = rng.integers(min_crop_size, max_crop_size, endpoint=True)
        left, top = rng.integers(size - (width, height), endpoint=True)
        image = image[top : top + height, left : left + width]
        boxes = (boxes * box_factors - (left, top, left, top)).clip(0, (width, height, width, height))
    image, box_factors = resize_keep_ratio(image, (long_edge, round(rng.choice(FINAL_SHORT_EDGES) * scale)))
    return image, (boxes * box_factors).astype(np.float32)
