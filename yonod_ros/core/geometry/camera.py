"""The pinhole camera and its lens distortion. Optical axes are x right, y down and z forward (REP 103)."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.errors import InputError

type Vector = tuple[float, float, float]
type Size = tuple[int, int]  # width, height in pixels

MAX_RAY_SLOPE = 10.0  # 84 degrees off the axis; distortion models diverge in the corners of wide images
# The iteration count and the error in pixels. OpenCV's default of 5 iterations leaves pixels of error on a wide lens.
UNDISTORTION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 0.01)


class Intrinsics(NamedTuple):
    """A pinhole camera, in pixels. The center of the top left pixel is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float

    def apply_scale(self, scale_x: float, scale_y: float) -> "Intrinsics":
        """Return the intrinsics of the image after it is resized by the factors `scale_x` and `scale_y`."""
        return Intrinsics(
            self.fx * scale_x, self.fy * scale_y, (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        )

    def to_matrix(self) -> np.ndarray:
        """Return the (3, 3) camera matrix K."""
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])


class DistortionModel(NamedTuple):
    """Lens distortion, with OpenCV's coefficients for its standard or its fisheye model."""

    coefficients: tuple[float, ...]
    is_fisheye: bool = False


def format_size(size: Size) -> str:
    """Return `size` as in "640x480"."""
    return f"{size[0]}x{size[1]}"


def parse_intrinsics(values: Sequence[float], size: Size) -> Intrinsics:
    """Return `values` (fx, fy, cx, cy) as `Intrinsics`, or raise if they cannot belong to an image of `size`."""
    if len(values) != 4:
        raise InputError(f"intrinsics must be four numbers (fx, fy, cx, cy), got {len(values)}")
    intrinsics = Intrinsics(*map(float, values))
    if not all(map(math.isfinite, intrinsics)) or min(intrinsics.fx, intrinsics.fy) <= 0:
        raise InputError(f"intrinsics must be finite, with fx and fy above zero, got {tuple(intrinsics)}")
    if not (0 <= intrinsics.cx < size[0] and 0 <= intrinsics.cy < size[1]):
        raise InputError(
            f"the principal point ({intrinsics.cx:g}, {intrinsics.cy:g}) is outside the {format_size(size)} image: "
            "the intrinsics belong to another resolution"
        )
    return intrinsics


@functools.lru_cache(maxsize=64)  # one camera uses up to five entries
def compute_ray_grid(
    intrinsics: Intrinsics, size: Size, distortion: DistortionModel | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return x/z and y/z in the optical frame for each pixel of an image of `size`.

    Both are float32 and broadcast to (H, W). They are cached, so callers must not write to them.
    """
    columns, rows = (np.arange(length, dtype=np.float32) for length in size)
    return undistort_points(columns[None, :], rows[:, None], intrinsics, distortion)


def undistort_points(
    columns: np.ndarray, rows: np.ndarray, intrinsics: Intrinsics, distortion: DistortionModel | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return x/z and y/z in the optical frame for the pixel coordinates `columns` and `rows`, which must broadcast."""
    if distortion is None:
        return (columns - intrinsics.cx) / intrinsics.fx, (rows - intrinsics.cy) / intrinsics.fy
    pixels = np.stack(np.broadcast_arrays(columns, rows), -1)
    arguments = (pixels.reshape(-1, 1, 2), intrinsics.to_matrix(), np.array(distortion.coefficients))
    if distortion.is_fisheye:
        rays = cv2.fisheye.undistortPoints(*arguments)
    else:
        rays = cv2.undistortPoints(*arguments, criteria=UNDISTORTION_CRITERIA)
    rays = np.nan_to_num(rays).clip(-MAX_RAY_SLOPE, MAX_RAY_SLOPE).reshape(pixels.shape)
    return rays[..., 0].copy(), rays[..., 1].copy()
