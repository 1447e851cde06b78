"""The geometry of one image, from its CameraInfo or from parameters."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import validate_image_size
from yonod_ros.core.geometry.camera import (
    DistortionModel,
    Intrinsics,
    Size,
    compute_ray_grid,
    format_size,
    parse_intrinsics,
)
from yonod_ros.messages.types import Message, get_frame_id

INTRINSICS_TOLERANCE = 0.005  # of the image's width
OPENCV_COEFFICIENT_COUNTS = (5, 8, 12, 14)


@dataclass(frozen=True)
class CameraModel:
    """A pixel grid, its TF frame and, if it is calibrated, its intrinsics and distortion."""

    frame_id: str
    size: Size
    intrinsics: Intrinsics | None = None
    distortion: DistortionModel | None = None
    has_body_axes: bool = False  # the axes of `frame_id` are forward, left, up, as in some drivers' clouds

    def has_same_grid(self, other: "CameraModel") -> bool:
        """Return whether `other` has the same size and, where both are known, the same intrinsics."""
        if self.size != other.size or self.intrinsics is None or other.intrinsics is None:
            return self.size == other.size
        return math.dist(self.intrinsics, other.intrinsics) <= INTRINSICS_TOLERANCE * self.size[0]

    def has_same_distortion(self, other: "CameraModel") -> bool:
        """Return whether `other`, on the same grid, shows each ray at about the same pixel, as far as that is known."""
        if self.distortion == other.distortion or self.intrinsics is None or other.intrinsics is None:
            return True
        return _compute_max_pixel_offset(self, other) <= INTRINSICS_TOLERANCE * self.size[0]


@functools.lru_cache(maxsize=8)
def _compute_max_pixel_offset(first: CameraModel, second: CameraModel) -> float:
    assert first.intrinsics is not None
    intrinsics = first.intrinsics.apply_scale(16 / first.size[0], 16 / first.size[1])
    (first_x, first_y), (second_x, second_y) = (
        compute_ray_grid(intrinsics, (16, 16), camera.distortion) for camera in (first, second)
    )
    return float(np.hypot(first_x - second_x, first_y - second_y).max()) * first.intrinsics.fx


def parse_camera_info(info: Message, is_rectified: bool, size: Size | None = None) -> CameraModel:
    """Return the model of an image of `size` from the CameraInfo `info`. The default size is the one in `info`.

    K with D describes a raw image, and P one that `is_rectified`, but drivers leave either empty.
    """
    raw = Intrinsics(*(float(info.k[index]) for index in (0, 4, 2, 5)))
    projected = Intrinsics(*(float(info.p[index]) for index in (0, 5, 2, 6)))
    candidates = [
        intrinsics
        for intrinsics in ((projected, raw) if is_rectified else (raw, projected))
        if _are_valid_intrinsics(intrinsics)
    ]
    if not candidates:
        raise InputError("neither K nor P holds finite focal lengths above zero; is the camera calibrated?")
    intrinsics, roi = candidates[0], info.roi
    full_size = (info.width, info.height)
    if roi.width and roi.height:
        intrinsics = intrinsics._replace(cx=intrinsics.cx - roi.x_offset, cy=intrinsics.cy - roi.y_offset)
        full_size = (roi.width, roi.height)
    bin_x, bin_y = max(info.binning_x, 1), max(info.binning_y, 1)
    # REP 104.
    intrinsics = Intrinsics(intrinsics.fx / bin_x, intrinsics.fy / bin_y, intrinsics.cx / bin_x, intrinsics.cy / bin_y)
    info_size = (full_size[0] // bin_x, full_size[1] // bin_y)
    if size and all(info_size) and info_size != size:
        raise InputError(f"it describes a {format_size(info_size)} image, but the image is {format_size(size)}")
    size = size or info_size
    validate_image_size(*size, "image that it describes")
    distortion = _parse_distortion(info) if not is_rectified and candidates[0] is raw else None
    return CameraModel(get_frame_id(info.header), size, parse_intrinsics(intrinsics, size), distortion)


def _are_valid_intrinsics(intrinsics: Intrinsics) -> bool:
    return all(map(math.isfinite, intrinsics)) and min(intrinsics.fx, intrinsics.fy) > 0


def _parse_distortion(info: Message) -> DistortionModel | None:
    coefficients = [float(value) for value in info.d]
    if not np.isfinite(coefficients).all() or not any(coefficients):
        return None
    is_fisheye = info.distortion_model.lower() in ("equidistant", "fisheye", "kannala_brandt")
    counts = [count for count in ((4,) if is_fisheye else OPENCV_COEFFICIENT_COUNTS) if not any(coefficients[count:])]
    if not counts:
        raise InputError(
            f"distortion model '{info.distortion_model}' with {len(coefficients)} coefficients is not supported"
        )
    return DistortionModel(tuple((coefficients + [0.0] * counts[0])[: counts[0]]), is_fisheye)
