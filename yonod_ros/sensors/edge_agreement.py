"""Measures how well the edges of a color image follow those of its depth image, whatever its brightness or contrast."""

import cv2
import numpy as np

BORDER_FRACTION = 0.07  # is ignored, since registration and vignetting distort it
# Changes of log depth from one pixel to the next. A plane's slope is removed first.
MIN_COARSE_DEPTH_STEP, EDGE_STEP_RANGE = 0.008, 0.03
DEPTH_NOISE_FACTOR, LUMA_NOISE_FACTOR = 2.5, 1.5  # of the median gradient and its square; below this an edge is noise
MIN_EDGE_FRACTION = 0.015  # of the pixels; with fewer depth edges, as on a wall, there is no evidence
CONCLUSIVE_CORRELATION = 0.3  # from this on, the alignment is not measured, which saves time
ALIGNMENT_WEIGHT, TYPICAL_ALIGNMENT = 0.76, 0.6
COVERAGE_WEIGHT, MIN_TYPICAL_COVERAGE = 2.0, 0.75
_KERNEL = np.ones((3, 3), np.uint8)


def measure_edge_agreement(luma: np.ndarray, depth: np.ndarray) -> float | None:
    """Return about 0.8 for a good image and 0.1 for an unrelated one, or None if `depth` has too few edges.

    Both are (H, W) float32 of `THUMBNAIL_SIZE`, and `depth` is in meters. The result combines three measures:

    - the correlation of the edges' directions, at half the resolution;
    - the coverage of depth's edges by any edge in color, which falls if part of the image is hidden;
    - the alignment of the edges that both have, at full resolution, which falls if the image is distorted.
    """
    coarse_depth = depth[1::2, 1::2]
    depth_edges, edge_fraction = _find_depth_edges(coarse_depth, MIN_COARSE_DEPTH_STEP)
    if edge_fraction < MIN_EDGE_FRACTION:
        return None
    luma_edges, edge_strengths = _find_luma_edges(
        cv2.resize(luma, coarse_depth.shape[::-1], interpolation=cv2.INTER_AREA)
    )
    correlation = _sum_products(depth_edges, luma_edges) / (cv2.norm(depth_edges) * cv2.norm(luma_edges) + 1e-9)
    weights = _compute_magnitudes(depth_edges)
    coverage = _sum_products(weights, cv2.dilate(edge_strengths, _KERNEL)) / (cv2.sumElems(weights)[0] + 1e-9)
    alignment = TYPICAL_ALIGNMENT if correlation >= CONCLUSIVE_CORRELATION else _measure_alignment(luma, depth)
    return correlation + ALIGNMENT_WEIGHT * alignment - COVERAGE_WEIGHT * max(MIN_TYPICAL_COVERAGE - coverage, 0)


def _measure_alignment(luma: np.ndarray, depth: np.ndarray) -> float:
    depth_edges, luma_edges = _find_depth_edges(depth, MIN_COARSE_DEPTH_STEP / 2)[0], _find_luma_edges(luma)[0]
    total = _sum_products(_compute_magnitudes(depth_edges), _compute_magnitudes(luma_edges))
    return _sum_products(depth_edges, luma_edges) / (total + 1e-9)


def _find_depth_edges(depth: np.ndarray, min_step: float) -> tuple[np.ndarray, float]:
    """Return the field of `_double_angles`, and the fraction of the pixels that are on an edge."""
    # A hole beside an edge is the background's shadow.
    depth = _crop_border(np.where(depth > 0, depth, cv2.dilate(depth, _KERNEL)))
    valid_mask = cv2.erode(np.sign(depth), _KERNEL)
    x, y = (step * valid_mask for step in _compute_gradients(np.log(np.maximum(depth, 0.1))))
    x, y = (step - cv2.blur(step, (7, 7)) for step in (x, y))
    steps = cv2.magnitude(x, y)
    weights = (steps - max(min_step, DEPTH_NOISE_FACTOR * _estimate_median(steps))).clip(
        0, EDGE_STEP_RANGE
    ) * valid_mask
    return _double_angles(x, y, weights / (steps * steps + 1e-9)), cv2.mean(weights)[0] / EDGE_STEP_RANGE


def _find_luma_edges(luma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the field of `_double_angles`, and the strength of the edge at each pixel, 0..1."""
    x, y = _compute_gradients(_crop_border(luma))
    energy = x * x + y * y
    weights = 1 / (energy + max(LUMA_NOISE_FACTOR * _estimate_median(energy), 0.25))
    return _double_angles(x, y, weights), energy * weights


def _compute_magnitudes(field: np.ndarray) -> np.ndarray:
    return cv2.magnitude(*cv2.split(field))


def _crop_border(image: np.ndarray) -> np.ndarray:
    top, left = (round(length * BORDER_FRACTION) for length in image.shape)
    return image[top:-top, left:-left]


def _sum_products(first: np.ndarray, second: np.ndarray) -> float:
    return sum(cv2.sumElems(first * second))


def _estimate_median(image: np.ndarray) -> float:
    samples = np.sort(image[::3, ::3], axis=None)
    return float(samples[len(samples) // 2])


def _compute_gradients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(image, -1, 1, 0, scale=1 / 8), cv2.Sobel(image, -1, 0, 1, scale=1 / 8)


def _double_angles(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (H, W, 2) vectors at twice the gradients' angles, so that an edge's sign does not matter."""
    # Blurring tolerates the few pixels by which real cameras are misaligned.
    return cv2.blur(cv2.merge([(x * x - y * y) * weights, 2 * x * y * weights]), (3, 3))
