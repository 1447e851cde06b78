"""Measures how much of a scene one color image shows. The measures are general, and name no particular fault."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

SAMPLE_PERIOD_S = 0.199  # just under a whole number of frames at the usual rates
MAX_LUMA_CHANGE = 0.1  # relative
THUMBNAIL_SIZE = (160, 120)  # in either orientation; every image is measured at this size
MIN_EDGE_LENGTH = 32  # a smaller image is not judged
MIN_AVERAGED_EDGE_LENGTH = 2560  # in a larger image, sampling would alias fine texture into noise
TILE_GRID = (10, 10)
SATURATED_LEVEL = 250
SHADOW_FRACTION = 0.1  # of the brightest percentile's level
MIN_EDGE_ENERGY = 3.0  # the mean squared difference of neighbors below which sharpness is not judged
SEAM_COUNT, MAX_SEAM_STEP = 4, 16
COLUMN_SEAM_WEIGHT = 0.75  # rooms have more vertical lines than horizontal ones
_LAPLACIAN_PER_NOISE_STD = math.sqrt(20 * 2 / math.pi)  # the mean absolute response to white noise
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True)
class ColorStatistics:
    """The defaults are those of a good image. Levels are 0..255, in the luma thumbnail."""

    noise_std: float = 0.0  # in a typical tile
    noise_ratio: float = 0.7  # of fine detail to coarse detail, in a typical tile. White noise gives 3.5
    sharpness: float = 1.3  # in the most blurred direction: 1.4 for step edges, and near 0 for ramps
    clipped_fraction: float = 0.0  # saturated, or in deep shadow beside bright areas
    contrast: float = 20.0  # the strongest coarse detail; a smooth gradient has none
    tint: float = 0.0  # 0 if the mean color is gray, and 1 if it lacks a channel
    seam_strength: float = 2.0  # of straight edges that cross the whole image, as faults of the readout leave
    thumbnail: np.ndarray | None = field(default=None, repr=False, compare=False)  # float32 luma


GOOD_COLOR_STATISTICS = ColorStatistics()


class ColorSampler:
    """Measures a stream's images a few times a second, and immediately when their brightness changes."""

    def __init__(self) -> None:
        self._statistics = GOOD_COLOR_STATISTICS
        self._luma, self._stamp = 0.0, -math.inf

    def sample_statistics(self, rgb: np.ndarray, luma: float, stamp: float | None) -> ColorStatistics:
        """Return the statistics of `rgb`, whose mean is `luma`, or those of a recent image."""
        is_recent = stamp is not None and 0 <= stamp - self._stamp < SAMPLE_PERIOD_S
        if is_recent and abs(luma - self._luma) <= MAX_LUMA_CHANGE * self._luma:
            return self._statistics
        self._statistics, self._luma, self._stamp = measure_color_statistics(rgb), luma, stamp or 0.0
        return self._statistics


def measure_color_statistics(rgb: np.ndarray) -> ColorStatistics:
    """Return the statistics of `rgb`, (H, W, 3) uint8. The time does not depend on its size."""
    if min(rgb.shape[:2]) < MIN_EDGE_LENGTH:
        return GOOD_COLOR_STATISTICS
    size = THUMBNAIL_SIZE if rgb.shape[1] >= rgb.shape[0] else THUMBNAIL_SIZE[::-1]
    # Interpolation samples 2x2 pixels, which keeps the noise that averaging would hide. Enlarging would add blur.
    is_enlarged = rgb.shape[1] < size[0] or rgb.shape[0] < size[1]
    if max(rgb.shape[:2]) >= MIN_AVERAGED_EDGE_LENGTH:
        rgb = cv2.resize(cv2.resize(rgb, (4 * size[0], 4 * size[1])), size, interpolation=cv2.INTER_AREA)
    colors = cv2.resize(rgb, size, interpolation=cv2.INTER_NEAREST if is_enlarged else cv2.INTER_LINEAR)
    luma = cv2.cvtColor(colors, cv2.COLOR_RGB2GRAY)
    fine = luma.astype(np.float32)
    fine_tiles, coarse_tiles = (_measure_tile_detail(image) for image in (fine, _halve_image(_halve_image(fine))))
    noise_levels = np.sort(fine_tiles) / _LAPLACIAN_PER_NOISE_STD
    mean_color = cv2.mean(colors)[:3]
    return ColorStatistics(
        noise_std=float(noise_levels[len(noise_levels) // 2]),
        noise_ratio=float(np.sort(fine_tiles / (coarse_tiles + 0.5))[len(fine_tiles) // 2]),
        sharpness=_measure_sharpness(luma, float(noise_levels[len(noise_levels) // 10])),
        clipped_fraction=_measure_clipped_fraction(luma),
        contrast=float((coarse_tiles - fine_tiles / 4).max()),  # noise is a quarter as strong at the coarse scale
        tint=1 - min(mean_color) / max(*mean_color, 1),
        seam_strength=max(
            _measure_seam_strength(luma), COLUMN_SEAM_WEIGHT * _measure_seam_strength(cv2.transpose(luma))
        ),
        thumbnail=fine,
    )


def _halve_image(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _measure_tile_detail(image: np.ndarray) -> np.ndarray:
    """Return the mean absolute Laplacian of `image` in each tile."""
    detail = np.abs(cv2.Laplacian(image, -1, borderType=cv2.BORDER_REPLICATE))
    return cv2.resize(detail, TILE_GRID, interpolation=cv2.INTER_AREA).ravel()


def _measure_sharpness(luma: np.ndarray, noise_std: float) -> float:
    """Return the lowest ratio, over four directions, of the RMS second difference to the RMS first difference."""
    height, width = luma.shape
    center, sharpness = luma[1:-1, 1:-1], GOOD_COLOR_STATISTICS.sharpness
    for row_step, column_step in _DIRECTIONS:
        corners = ((1 + sign * row_step, 1 + sign * column_step) for sign in (-1, 1))
        before, after = (luma[top : top + height - 2, left : left + width - 2] for top, left in corners)
        near = (cv2.norm(before, center, cv2.NORM_L2SQR) + cv2.norm(center, after, cv2.NORM_L2SQR)) / (2 * center.size)
        far = cv2.norm(before, after, cv2.NORM_L2SQR) / center.size
        noise_energy = min(2 * noise_std**2, near / 2)  # noise would make a blurred image seem sharp
        if near - noise_energy >= MIN_EDGE_ENERGY:
            # The energy of the second difference is 4 * near - far.
            sharpness = min(sharpness, math.sqrt(max(4 - (far - noise_energy) / (near - noise_energy), 0)))
    return sharpness


def _measure_seam_strength(luma: np.ndarray) -> float:
    """Return by how much the strongest steps between rows exceed those of nearby rows, averaged along the rows."""
    steps = cv2.threshold(cv2.absdiff(luma[1:], luma[:-1]), MAX_SEAM_STEP, 0, cv2.THRESH_TRUNC)[1]
    means = cv2.reduce(steps, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
    return float(np.sort(means[2:-2] - np.maximum(means[:-4], means[4:]))[-SEAM_COUNT:].sum() / SEAM_COUNT)


def _measure_clipped_fraction(luma: np.ndarray) -> float:
    cumulative = cv2.calcHist([luma], [0], None, [256], [0, 256]).ravel().cumsum() / luma.size
    shadow_level = int(SHADOW_FRACTION * cumulative.searchsorted(0.99))
    return float(cumulative[shadow_level] + 1 - cumulative[SATURATED_LEVEL])
