"""Separates each object's points from the floor, the background and occluders.

Every box is sampled on one small grid, so all objects are processed together as (objects, samples) arrays. Points are
in the gravity-aligned frame: x right, y forward and z up, from the camera.
"""

from typing import NamedTuple

import numpy as np

from yonod_ros.core.frame import Frame, get_image_size
from yonod_ros.core.geometry.camera import compute_ray_grid

BOX_GRID_SIZE = 18  # samples along a side of a box
CONTEXT_MARGIN = 0.12  # one more sample lies this fraction of the box outside each edge
FLOOR_GRID_SIZE = 24
FLOOR_BAND_M = 0.05
BELOW_FLOOR_TOLERANCE_M = 0.15
MIN_FLOOR_FRACTION = 0.02
WALL_TOLERANCE_M = 0.02
WALL_TOLERANCE_PER_METER = 0.005
MIN_OFF_WALL_FRACTION = 0.3  # of a box's samples; with fewer off the wall, the object is flat on it
MAX_COLUMN_SLANT = 1.0  # how far a column of the image may run along a wall, for each meter down
# Histogram bins of ground distance, whose widths grow as a sensor's noise does.
MIN_DISTANCE_M, BIN_RATIO, BIN_COUNT = 0.1, 1.04, 160
GAP_FRACTION = 0.02  # of the largest bin; two consecutive bins below it separate clusters

_STEPS = np.array([-CONTEXT_MARGIN, *(np.arange(BOX_GRID_SIZE) + 0.5) / BOX_GRID_SIZE, 1 + CONTEXT_MARGIN], np.float32)
_PREVIOUS, _NEXT = (np.clip(np.arange(BOX_GRID_SIZE + 2) + step, 0, BOX_GRID_SIZE + 1) for step in (-1, 1))
_CENTER_PROFILE = np.pad(np.exp(-0.5 * ((_STEPS[1:-1] - 0.5) / 0.35) ** 2), 1)
_INSIDE_WEIGHTS = np.outer(_CENTER_PROFILE, _CENTER_PROFILE).ravel() / _CENTER_PROFILE.sum() ** 2
_IS_INSIDE = _INSIDE_WEIGHTS > 0
_CONTEXT_WEIGHTS = ~_IS_INSIDE / np.count_nonzero(~_IS_INSIDE)


class ObjectPoints(NamedTuple):
    points: np.ndarray  # (3, objects, samples), row by row on a square grid
    is_valid: np.ndarray  # (objects, samples)
    foreground_mask: np.ndarray


class FloorMeasurement(NamedTuple):
    height: float | None  # of the lowest horizontal surface that covers enough of the image, if it can be the floor
    max_height: float  # a surface above it cannot be the floor, since there are points below that


def segment_object_points(
    frame: Frame,
    gravity_from_optical: np.ndarray,
    boxes: np.ndarray,
    depth_extents: np.ndarray,
    heights: np.ndarray,
    instance_mask: np.ndarray | None,
    floor: float | None,
) -> ObjectPoints:
    """Return the sampled points of each box, and which of them belong to its object.

    Args:
        frame: A frame with depth.
        gravity_from_optical: (3, 3) rotation.
        boxes: (N, 4) x1, y1, x2, y2 in pixels.
        depth_extents: (N,) the maximum extent of each object along the viewing direction, in meters.
        heights: (N,) prior heights in meters, or NaN.
        instance_mask: (H, W), with k on the pixels of box k - 1, if those are known.
        floor: Its height, if that is known.
    """
    assert frame.intrinsics is not None
    columns, rows = (boxes[:, [axis]] + (boxes[:, [axis + 2]] - boxes[:, [axis]]) * _STEPS for axis in (0, 1))
    points, is_valid = _sample_points(frame, gravity_from_optical, columns, rows)
    candidate_mask = is_valid if floor is None else is_valid & (points[2] > floor + FLOOR_BAND_M)
    off_walls = candidate_mask & ~_find_wall_samples(points, is_valid)
    # Unlike a poster.
    protrudes = (off_walls & _IS_INSIDE).sum(1) > MIN_OFF_WALL_FRACTION * (candidate_mask & _IS_INSIDE).sum(1)
    candidate_mask = np.where(protrudes[:, None], off_walls, candidate_mask)
    if instance_mask is not None:
        ys, xs = (
            values.clip(0, grid_size - 1).astype(np.intp)
            for values, grid_size in zip((rows, columns), instance_mask.shape, strict=True)
        )
        instance_indices = instance_mask[ys[:, :, None], xs[:, None]].reshape(len(boxes), -1)
        candidate_mask = is_valid & (instance_indices == np.arange(1, len(boxes) + 1)[:, None])

    distances = np.sqrt(points[0] * points[0] + points[1] * points[1])
    bins = (np.log(np.maximum(distances / MIN_DISTANCE_M, 1)) / np.float32(np.log(BIN_RATIO))).astype(np.intp)
    cells = np.minimum(bins, BIN_COUNT - 1) + np.arange(len(boxes))[:, None] * BIN_COUNT
    inside, context = (
        np.bincount(cells.ravel(), (candidate_mask * weights).ravel(), len(boxes) * BIN_COUNT).reshape(-1, BIN_COUNT)
        for weights in (_INSIDE_WEIGHTS, _CONTEXT_WEIGHTS)
    )
    edges = MIN_DISTANCE_M * BIN_RATIO ** np.arange(BIN_COUNT)
    # A surface that continues beyond the box is background. Of the rest, select the best window of distances.
    evidence = np.maximum(inside - context, 0.2 * inside)
    totals = np.pad(evidence.cumsum(1), ((0, 0), (1, 0)))
    ends = np.searchsorted(edges, edges * BIN_RATIO + depth_extents[:, None])
    window_scores = np.take_along_axis(totals, ends, 1) - totals[:, :-1]
    # The prior height suggests the distance, but only weakly, since the object may be partly occluded.
    height_ratios = edges * ((boxes[:, 3] - boxes[:, 1]) / frame.intrinsics.fy / heights)[:, None]
    window_scores *= 1 / (1 + 2 * np.nan_to_num(np.log(np.maximum(height_ratios, 1e-6)) ** 2))
    first = window_scores.argmax(1)[:, None]
    span = np.arange(BIN_COUNT)
    in_span = (span >= first) & (span < np.take_along_axis(ends, first, 1))
    foreground_mask = candidate_mask & _IS_INSIDE & _find_largest_cluster(evidence * in_span).ravel()[cells]
    return ObjectPoints(points, is_valid, foreground_mask)


def _find_wall_samples(points: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Mark the samples that lie directly below the points just above the box, and so on a taller surface."""
    grid_size = BOX_GRID_SIZE + 2
    x, y, z = points.reshape(3, -1, grid_size, grid_size)
    top_x, top_y, is_top = x[:, :1], y[:, :1], is_valid.reshape(-1, grid_size, grid_size)[:, :1]
    x, y = x - top_x, y - top_y
    # An image column is slanted, so it may move along the wall, but not away from it.
    along_x, along_y = (values[..., _NEXT] - values[..., _PREVIOUS] for values in (top_x, top_y))
    lengths = np.hypot(along_x, along_y)
    is_below = np.abs(x * along_x + y * along_y) < MAX_COLUMN_SLANT * lengths * (z[:, :1] - z)
    is_flush = np.abs(x * along_y - y * along_x) < lengths * is_top * (
        WALL_TOLERANCE_M + WALL_TOLERANCE_PER_METER * np.hypot(top_x, top_y)
    )
    return (is_below & is_flush).reshape(len(x), -1)


def _find_largest_cluster(evidence: np.ndarray) -> np.ndarray:
    """Return an (objects, bins) mask of the gap-free run of bins with the most evidence."""
    is_filled = evidence > GAP_FRACTION * evidence.max(1, keepdims=True)
    bridged = is_filled.copy()
    bridged[:, 1:] |= is_filled[:, :-1]
    bridged[:, :-1] |= is_filled[:, 1:]
    runs = (~bridged).cumsum(1)
    offsets = np.arange(len(evidence))[:, None] * (BIN_COUNT + 1)
    weights = np.bincount((runs + offsets).ravel(), evidence.ravel(), len(evidence) * (BIN_COUNT + 1))
    return is_filled & (runs == weights.reshape(len(evidence), -1).argmax(1)[:, None])


def _sample_points(
    frame: Frame, gravity_from_optical: np.ndarray, columns: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points on each grid of `rows` by `columns`, both (N, samples), and their validity mask."""
    assert frame.depth is not None and frame.intrinsics is not None
    size = get_image_size(frame.depth)
    scale = size[0] / frame.size[0], size[1] / frame.size[1]
    columns, rows = np.floor(columns * scale[0])[:, None, :], np.floor(rows * scale[1])[:, :, None]
    is_in_image = ((columns >= 0) & (columns < size[0])) & ((rows >= 0) & (rows < size[1]))
    columns, rows = columns.clip(0, size[0] - 1).astype(np.intp), rows.clip(0, size[1] - 1).astype(np.intp)
    pixels = rows * size[0] + columns
    depth = frame.depth.take(pixels) * is_in_image
    ray_x, ray_y = compute_ray_grid(frame.intrinsics.apply_scale(*scale), size, frame.distortion)
    x, y = (ray_x.take(pixels), ray_y.take(pixels)) if frame.distortion else (ray_x.take(columns), ray_y.take(rows))
    points = np.array([(x * a + (y * b + c)) * depth for a, b, c in gravity_from_optical.tolist()])
    return points.reshape(3, len(depth), -1), depth.reshape(len(depth), -1) > 0


def measure_floor(frame: Frame, gravity_from_optical: np.ndarray) -> FloorMeasurement:
    """Return the evidence for the floor in `frame`. Heights are relative to the camera."""
    steps = (np.arange(FLOOR_GRID_SIZE)[None] + 0.5) / FLOOR_GRID_SIZE
    points, is_valid = _sample_points(frame, gravity_from_optical, steps * frame.size[0], steps * frame.size[1])
    (x, y, z), is_valid = points.reshape(3, FLOOR_GRID_SIZE, -1), is_valid.reshape(FLOOR_GRID_SIZE, -1)
    is_horizontal = np.abs(z[1:] - z[:-1]) < 0.25 * np.hypot(x[1:] - x[:-1], y[1:] - y[:-1])
    heights, min_count = np.sort(z[1:][is_horizontal & is_valid[1:] & is_valid[:-1]]), int(MIN_FLOOR_FRACTION * z.size)
    [lowest] = np.nonzero(heights[min_count:] - heights[: max(0, len(heights) - min_count)] < FLOOR_BAND_M)
    max_height = min(float(np.sort(np.where(is_valid, z, 0), None)[min_count - 1]) + BELOW_FLOOR_TOLERANCE_M, 0.0)
    if not len(lowest):
        return FloorMeasurement(None, max_height)
    start = heights[lowest[0]]
    floor_heights = heights[(heights >= start) & (heights < start + 2 * FLOOR_BAND_M)]
    floor = float(floor_heights[len(floor_heights) // 2])
    return FloorMeasurement(floor if floor < max_height else None, max_height)
