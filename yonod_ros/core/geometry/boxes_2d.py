"""2D boxes as rows of x1, y1, x2, y2."""

import numpy as np


def compute_iou_matrix(first: np.ndarray, second: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Return the (M, N) IoU of the boxes `first` (M, 4) and `second` (N, 4), each enlarged by `margin` on all sides."""
    (left, top, right, bottom), (x1, y1, x2, y2) = first.T[..., None], second.T
    width = np.minimum(right, x2) - np.maximum(left, x1) + 2 * margin
    height = np.minimum(bottom, y2) - np.maximum(top, y1) + 2 * margin
    intersection = np.maximum(width, 0) * np.maximum(height, 0)
    areas = (right - left + 2 * margin) * (bottom - top + 2 * margin) + (x2 - x1 + 2 * margin) * (y2 - y1 + 2 * margin)
    return intersection / (areas - intersection)
