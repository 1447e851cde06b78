"""Pairs the members of two sets."""

import lap
import numpy as np


def assign_pairs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of the one-to-one pairs with the highest sum of `gains` (N, M), each above 0."""
    if not gains.size:
        return np.empty(0, int), np.empty(0, int)
    columns = lap.lapjv(-gains.astype(float).clip(0), extend_cost=True)[1].astype(int)
    rows = np.flatnonzero((columns >= 0) & (gains[np.arange(len(gains)), columns] > 0))
    return rows, columns[rows]


def compute_distance_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, M) distances between the points `first` (N, 3) and `second` (M, 3)."""
    first, second = first.astype(float), second.astype(float)
    return np.sqrt(sum(np.square(first[:, None, axis] - second[:, axis]) for axis in range(3)))
