"""Estimates the direction of gravity from the floors, table tops and walls in a depth image."""

import math

import cv2
import numpy as np

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame
from yonod_ros.core.geometry.camera import Vector, compute_ray_grid
from yonod_ros.core.geometry.view import compute_roll_degrees

GRID_WIDTH = 80
NORMAL_COUNT = 1200
MIN_NORMAL_COUNT = 40
TRUSTED_RANGE_M = 4.0
MAX_CURVATURE = 0.25  # how far the two halves of a patch may differ, relative to its length
SEARCH_TOLERANCE_DEG = 9.0
REFINE_TOLERANCES_DEG = (12.0, 10.0, 10.0)
SMOOTHING_S = 0.1
JITTER_DEG = 1.5  # a larger change is the camera turning, and is followed at once
SEARCH_PERIOD_S = 0.25  # between searches, a steady camera only has its last estimate refined
MAX_ESTIMATE_AGE_S = 1.0  # an older estimate says nothing about this frame
MAX_FOLLOWED_ROLL_DEG = 52.0  # from the assumed quarter turn; beyond it, a turning camera has reached the next one
MAX_FOLLOWED_PITCH_SINE = 0.85


def _compute_up_vectors(pitches_deg: np.ndarray, rolls_deg: np.ndarray) -> np.ndarray:
    """Return (N, 3) up vectors for all combinations of downward pitch and roll."""
    pitch, roll = (grid.ravel() for grid in np.meshgrid(np.radians(pitches_deg), np.radians(rolls_deg)))
    return np.stack([np.cos(pitch) * np.sin(roll), -np.cos(pitch) * np.cos(roll), -np.sin(pitch)], 1).astype(np.float32)


CANDIDATES = _compute_up_vectors(np.arange(-35, 86, 7.5), np.arange(-60, 61, 7.5))
# A room is ambiguous between its three axes. The prior resolves this: cameras are usually
# mounted upright, and look down more often than up.
PRIOR_UP = _compute_up_vectors(np.array([22.0]), np.array([0.0]))[0]
_QUANTILES = np.linspace(0, 1, NORMAL_COUNT, endpoint=False, dtype=np.float32)


class GravityEstimator:
    """Frames with stamps are filtered over time. A frame without a stamp is processed alone."""

    def __init__(self) -> None:
        self.quarter_turns = 0  # the camera is assumed to be within 60 degrees of this roll
        self._given_quarter_turns: int | None = 0
        self._up: np.ndarray | None = None
        self._stamp = -math.inf
        self._since_search = math.inf

    def estimate_up(self, frame: Frame, quarter_turns: int | None = None) -> Vector:
        """Return the unit vector against gravity in the optical frame of `frame`.

        `quarter_turns` is the camera's orientation, if another estimator knows it. It applies when it changes.
        """
        if quarter_turns not in (None, self._given_quarter_turns):
            self._up, self._given_quarter_turns = None, quarter_turns
            self.quarter_turns = quarter_turns or 0
        elapsed = math.inf if frame.stamp is None else frame.stamp - self._stamp
        previous = self._up if 0 <= elapsed < MAX_ESTIMATE_AGE_S else None
        if frame.stamp is None:
            self.quarter_turns = 0
        normals = sample_surface_normals(frame)
        if not len(normals):
            up = _turn_vectors(np.array(HORIZONTAL_CAMERA_UP), self.quarter_turns) if previous is None else previous
        else:
            self._since_search += elapsed
            up = self._measure_up(normals, previous)
            if previous is not None:
                up = _smooth_up(previous, up, elapsed)
        self._up, self._stamp = up, -math.inf if frame.stamp is None else frame.stamp
        x, y, z = up.tolist()
        offset = math.remainder(compute_roll_degrees((x, y, z)) - 90 * self.quarter_turns, 360)
        if previous is not None and abs(offset) > MAX_FOLLOWED_ROLL_DEG and abs(z) < MAX_FOLLOWED_PITCH_SINE:
            self.quarter_turns = (self.quarter_turns + round(offset / 90)) % 4
        return x, y, z

    def set_up(self, up: Vector) -> None:
        """Replace the last estimate by the unit vector `up`, which may be in another quarter turn."""
        self._up, self.quarter_turns = np.array(up), round(compute_roll_degrees(up) / 90) % 4

    def _measure_up(self, normals: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
        if previous is not None and self._since_search < SEARCH_PERIOD_S:
            up = _refine_up(normals, previous, REFINE_TOLERANCES_DEG[-1:])
            if _approximate_angle_degrees(previous, up) < JITTER_DEG:
                return up
        self._since_search = 0.0
        return search_up(normals, self.quarter_turns, previous)


def search_up(normals: np.ndarray, quarter_turns: int, previous: np.ndarray | None = None) -> np.ndarray:
    """Return the up vector that fits `normals` best, for a roll near `quarter_turns`, preferably near `previous`."""
    upright_previous = None if previous is None else _turn_vectors(previous, -quarter_turns)
    candidate = _search_candidates(_turn_vectors(normals, -quarter_turns), upright_previous)
    return _refine_up(normals, _turn_vectors(candidate, quarter_turns), REFINE_TOLERANCES_DEG)


def sample_surface_normals(frame: Frame) -> np.ndarray:
    """Return (N, 3) unit normals of planar patches of `frame`, in the optical frame. N is 0 if there are too few."""
    if frame.depth is None or frame.intrinsics is None:
        return np.empty((0, 3), np.float32)
    width, height = frame.size
    size = (min(width, GRID_WIDTH), min(height, max(1, round(GRID_WIDTH * height / width))))
    if min(size) < 5:
        return np.empty((0, 3), np.float32)
    # Averaging 4x4 samples a cell takes out most of the noise at a cost that does not grow with the image.
    samples = cv2.resize(frame.depth, (size[0] * 4, size[1] * 4), interpolation=cv2.INTER_NEAREST_EXACT)
    # Only every other cell is used: a patch is a cell and the four that lie two away.
    total, valid = (
        _downsample_by_two(_downsample_by_two(plane))[::2, ::2] for plane in (samples, (samples > 0).astype(np.float32))
    )
    depth = total / np.where(valid > 0.7, valid, np.float32("nan"))
    ray_x, ray_y = compute_ray_grid(
        frame.intrinsics.apply_scale(size[0] / width, size[1] / height), size, frame.distortion
    )
    points = np.array([depth * ray_x[::2, ::2], depth * ray_y[::2, ::2], depth])

    center = points[:, 1:-1, 1:-1]
    spans, is_flat = [], True
    for before, after in ((points[:, :-2, 1:-1], points[:, 2:, 1:-1]), (points[:, 1:-1, :-2], points[:, 1:-1, 2:])):
        spans.append(after - before)
        is_flat &= np.square(after + before - 2 * center).sum(0) < MAX_CURVATURE**2 * np.square(spans[-1]).sum(0)
    patches = np.flatnonzero(is_flat)
    if len(patches) < MIN_NORMAL_COUNT:
        return np.empty((0, 3), np.float32)
    # Sampled by area instead of by pixel, so that the room outweighs the clutter in front of the camera.
    area = np.cumsum(np.minimum(center[2][is_flat], TRUSTED_RANGE_M) ** 2)
    sampled_patches = patches[np.searchsorted(area, _QUANTILES * area[-1])]
    (a, b, c), (x, y, z) = (span.reshape(3, -1).take(sampled_patches, 1) for span in spans)
    normals = np.array([b * z - c * y, c * x - a * z, a * y - b * x])
    return (normals / np.maximum(np.sqrt(np.square(normals).sum(0)), 1e-20)).T


def _turn_vectors(vectors: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Return `vectors`, (..., 3), turned clockwise in the image by `quarter_turns`."""
    for _ in range(quarter_turns % 4):
        vectors = np.stack([-vectors[..., 1], vectors[..., 0], vectors[..., 2]], -1)
    return vectors


def _downsample_by_two(plane: np.ndarray) -> np.ndarray:
    """OpenCV has a fast path for this factor alone."""
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _search_candidates(normals: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
    """Return the candidate for which the most surfaces are horizontal or vertical."""
    x, y, z = np.ascontiguousarray(normals[:: len(normals) // 300 + 1].T)
    cosines = CANDIDATES[:, :1] * x + CANDIDATES[:, 1:2] * y + CANDIDATES[:, 2:] * z  # BLAS would wake its threads
    horizontal, vertical = _score_alignment(cosines, SEARCH_TOLERANCE_DEG)
    facing_up = np.where(cosines > 0, np.float32(1.5), np.float32(1.0))  # ceilings are seen less often than floors
    scores = (horizontal * facing_up + vertical).mean(1) + 0.8 * CANDIDATES @ PRIOR_UP
    if previous is not None:
        scores += 0.5 * CANDIDATES @ previous
    return CANDIDATES[scores.argmax()]


def _refine_up(normals: np.ndarray, up: np.ndarray, tolerances_deg: tuple[float, ...]) -> np.ndarray:
    """Fit up by least squares: parallel to the normals of horizontal surfaces, and perpendicular to vertical ones'."""
    for tolerance in tolerances_deg:
        horizontal, vertical = _score_alignment(normals @ up, tolerance)
        cost = (normals.T * (vertical - horizontal)) @ normals / len(normals)
        # A single wall leaves the rotation about its normal unconstrained; the last term then keeps the estimate.
        best = np.linalg.eigh(cost - 0.01 * np.outer(up, up))[1][:, 0]
        up = best if best @ up > 0 else -best
    return up


def _score_alignment(cosines: np.ndarray, tolerance_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how horizontal and how vertical surfaces are, 0..1, from the cosines between their normals and up."""
    width = math.sin(math.radians(tolerance_deg)) ** 2
    squares = np.square(cosines)
    return 1 / np.square(1 + (1 - squares) / (2 * width)), 1 / np.square(1 + squares / width)


def _smooth_up(previous: np.ndarray, measured: np.ndarray, elapsed: float) -> np.ndarray:
    """Damp jitter, but follow a real rotation of the camera."""
    gain = min(1.0, 1 - math.exp(-elapsed / SMOOTHING_S) + _approximate_angle_degrees(previous, measured) / JITTER_DEG)
    up = previous + gain * (measured - previous)
    return up / math.hypot(*up)


def _approximate_angle_degrees(a: np.ndarray, b: np.ndarray) -> float:
    """Valid for unit vectors that are close."""
    return math.degrees(math.dist(a, b))
