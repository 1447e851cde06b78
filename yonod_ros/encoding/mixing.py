"""Mixing color and DHS into one image. A mask is (`height`, `width`) bool, and True where it selects color."""

import numpy as np

from yonod_ros.encoding.arrays import Array


def mix_images(rgb: Array, dhs: Array, mask: Array) -> Array:
    """Select pixels of `rgb` and `dhs` by `mask`, which broadcasts to them. It is fastest if all three match."""
    mixed = rgb - dhs  # exact in modular uint8, and faster than `where`
    mixed *= mask
    mixed += dhs
    return mixed


def chessboard_mask(height: int, width: int, patch: int = 1) -> np.ndarray:
    """Return the chessboard mask (CPPM), with squares of `patch` pixels. The top left square is color."""
    odd_rows, odd_columns = (np.arange(length) // patch % 2 == 1 for length in (height, width))
    return odd_rows[:, None] == odd_columns


def random_patch_mask(height: int, width: int, patch: int, rng: np.random.Generator) -> np.ndarray:
    """Return a mask in which each square of `patch` pixels is color with probability 0.5."""
    rows, columns = (np.arange(length) // patch for length in (height, width))
    patches = rng.random((rows[-1] + 1, columns[-1] + 1)) < 0.5
    return patches[rows[:, None], columns]


def flood_fill_mask(
    height: int,
    width: int,
    rgb_connection: float,
    dhs_connection: float,
    rng: np.random.Generator,
    diagonal: bool = False,
) -> np.ndarray:
    """Return a mask for stochastic flood-fill mixing (SFFM).

    A color region grows across an edge with the probability `rgb_connection`, and a DHS region with `dhs_connection`.
    A neighbor that a region does not absorb is assigned to the other source; it may be absorbed later or seed a new
    region. With `diagonal`, a pixel has 8 neighbors instead of 4.
    """
    stride = width + 2  # a border of explored pixels saves the bounds checks
    offsets = [-stride, -1, 1, stride] + ([-stride - 1, -stride + 1, stride - 1, stride + 1] if diagonal else [])
    explored = np.pad(np.zeros((height, width), bool), 1, constant_values=True).ravel().tolist()
    is_rgb = [bool(rng.random() < 0.5)] * len(explored)
    random_values = iter(rng.random(height * width * len(offsets) // 2).tolist())  # at most one per edge

    for seed in range(len(explored)):
        if explored[seed]:
            continue
        explored[seed] = True
        region_is_rgb = is_rgb[seed]
        connection = rgb_connection if region_is_rgb else dhs_connection
        frontier = [seed]
        while frontier:
            pixel = frontier.pop()
            for offset in offsets:
                neighbor = pixel + offset
                if explored[neighbor]:
                    continue
                if next(random_values) < connection:
                    explored[neighbor], is_rgb[neighbor] = True, region_is_rgb
                    frontier.append(neighbor)
                else:
                    is_rgb[neighbor] = not region_is_rgb
    return np.array(is_rgb).reshape(height + 2, stride)[1:-1, 1:-1]
