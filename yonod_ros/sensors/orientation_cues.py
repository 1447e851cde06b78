"""Rates which way up a depth image is. A room's planes give three axes, but do not tell which of them is vertical."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Vector, compute_ray_grid
from yonod_ros.sensors.gravity_estimation import sample_surface_normals, search_up

GRID_EDGE_LENGTH = 40
MIN_POINT_COUNT = 100
MIN_HORIZONTAL_COSINE, MAX_VERTICAL_COSINE = 0.93, 0.15  # between a normal and up
TABLE_HEIGHTS_M = (0.4, 1.0)
CEILING_MARGIN_M = 0.25
MAX_CAMERA_HEIGHT_M = 3.0
MAX_DEPTH_SLOPE = 0.05  # of log depth, from one grid cell to the next; a larger step is an edge


class OrientationCues(NamedTuple):
    """What a scene looks like, if a given vector is up."""

    upward_area: float  # the square root of the fraction of the image that faces up: floors and table tops
    overhang_area: float  # the same for surfaces that face down, below the ceiling. Cameras rarely see those
    table_area: float  # the same for surfaces that face up at the height of furniture
    vertical_area: float
    depth_slope: float  # towards the top of the image
    squared_height: float  # of the camera above the lowest points
    squared_pitch_sine: float
    obliqueness: float  # 0 if up lies along an edge of the image, and 1 at 45 degrees


# The coefficients of a logistic regression, on real rooms and on simulated views from above.
CUE_WEIGHTS = OrientationCues(10.9, -6.4, 3.2, 5.2, -69.0, -0.6, -1.2, -3.7)


class OrientationHypothesis(NamedTuple):
    up: Vector
    log_likelihood: float


def rate_orientations(frame: Frame) -> list[OrientationHypothesis]:
    """Return a hypothesis for each roll near 0, 90, 180 and 270 degrees, or none if `frame` has too little depth."""
    if not len(normals := sample_surface_normals(frame)):
        return []
    points, point_normals, slopes = _sample_surfaces(frame)
    if len(points) < MIN_POINT_COUNT:
        return []
    hypotheses = []
    for quarter_turns in range(4):
        up = search_up(normals, quarter_turns)
        x, y, z = up.tolist()
        heights, cosines = points @ up, point_normals @ up
        lowest, highest = np.sort(heights)[[len(heights) // 50, -len(heights) // 50]].tolist()
        faces_up = cosines > MIN_HORIZONTAL_COSINE
        cues = OrientationCues(
            math.sqrt(np.mean(faces_up)),
            math.sqrt(np.mean((cosines < -MIN_HORIZONTAL_COSINE) & (heights < highest - CEILING_MARGIN_M))),
            math.sqrt(
                np.mean(faces_up & (heights > lowest + TABLE_HEIGHTS_M[0]) & (heights < lowest + TABLE_HEIGHTS_M[1]))
            ),
            math.sqrt(np.mean(np.abs(cosines) < MAX_VERTICAL_COSINE)),
            (slopes @ (x, y) / (math.hypot(x, y) + 1e-6)).clip(-MAX_DEPTH_SLOPE, MAX_DEPTH_SLOPE).mean(),
            min(-lowest, MAX_CAMERA_HEIGHT_M) ** 2,
            z * z,
            abs(math.sin(2 * math.atan2(x, y))),
        )
        hypotheses.append(OrientationHypothesis((x, y, z), float(np.dot(cues, CUE_WEIGHTS))))
    return hypotheses


def _sample_surfaces(frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the points (N, 3), unit normals (N, 3) and gradients of log depth (N, 2) on a coarse grid."""
    assert frame.depth is not None and frame.intrinsics is not None
    width, height = (max(2, round(length * GRID_EDGE_LENGTH / max(frame.size))) for length in frame.size)
    depth = cv2.resize(frame.depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    depth = np.where(depth > 0, depth, cv2.dilate(depth, np.ones((3, 3), np.uint8)))
    depth[depth == 0] = np.nan
    intrinsics = frame.intrinsics.apply_scale(width / frame.size[0], height / frame.size[1])
    ray_x, ray_y = compute_ray_grid(intrinsics, (width, height), frame.distortion)
    grid = np.stack([depth * ray_x, depth * ray_y, depth], -1)
    is_valid = np.isfinite(depth[:-1, :-1] + depth[:-1, 1:] + depth[1:, :-1])
    points, right, below = (part[is_valid] for part in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1]))
    normals = np.cross(below - points, right - points)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    return points, normals, np.log(np.stack([right[:, 2], below[:, 2]], 1) / points[:, 2:])
