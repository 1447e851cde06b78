"""The virtual camera through which the network sees a frame: upright, and equidistant if the lens is wide.

Points in an image plane are complex numbers x + iy here, so that a rotation is a product.
"""

import cmath
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.frame import Frame, get_image_size
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, Size, Vector, undistort_points
from yonod_ros.core.geometry.projection import distort_rays

MAX_RESAMPLED_EDGE_LENGTH = 640
MIN_EQUIDISTANT_GAIN = 1.3  # of the scale at the center, along the longer edge; a pinhole has it from 94 degrees
MAX_EQUIDISTANT_GAIN = 4.0  # from 160 degrees, which no pinhole camera has: its focal length is wrong
MAX_RAY_ANGLE = 1.45  # radians off the optical axis
BOX_OUTLINE_EXPONENT = 2.5  # objects do not reach the corners of their boxes: 2 is an ellipse, and infinity a rectangle
COLOR_PADDING = (114, 114, 114)
_EQUIDISTANT = DistortionModel((0.0, 0.0, 0.0, 0.0), is_fisheye=True)
_ROTATION_CODES = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


class Camera(NamedTuple):
    size: Size
    intrinsics: Intrinsics
    distortion: DistortionModel | None


@dataclass(frozen=True)
class View:
    """Maps between the images of `source` and those of `camera`. See `create_view`."""

    source: Camera
    camera: Camera
    roll_deg: int  # the clockwise angle by which the scene appears turned in the source image, 0..359
    is_equidistant: bool

    @property
    def is_exact(self) -> bool:
        """Whether it only permutes pixels."""
        return self.roll_deg % 90 == 0 and not self.is_equidistant

    @property
    def source_from_view(self) -> np.ndarray:
        """The (4, 4) transform between the optical frames."""
        transform = np.eye(4)
        transform[:3, :2] = np.transpose(
            [rotate_about_optical_axis(axis, self.roll_deg) for axis in ((1, 0, 0), (0, 1, 0))]
        )
        return transform

    def transform_frame(self, frame: Frame) -> Frame:
        """Return `frame`, which is from `source`, as `camera` sees it."""
        size, intrinsics, distortion = self.camera
        rgb, depth = (None if image is None else self._transform_image(image) for image in (frame.rgb, frame.depth))
        up = frame.up and rotate_about_optical_axis(frame.up, -self.roll_deg)
        return Frame(rgb, depth, intrinsics, up, frame.stamp, distortion, size)

    def map_boxes_to_source(self, boxes: np.ndarray) -> np.ndarray:
        """Convert `boxes`, (N, 4) x1, y1, x2, y2, from the view's pixels to the source's, clipped to the image."""
        return _enclose_points(self._map_points_to_source(self._sample_outlines(boxes)), self.source.size)

    def map_boxes_to_view(self, boxes: np.ndarray) -> np.ndarray:
        """Convert `boxes`, (N, 4) x1, y1, x2, y2, from the source's pixels to the view's, clipped to the image."""
        return _enclose_points(self._map_points_to_view(self._sample_outlines(boxes)), self.camera.size)

    def map_image_to_source(self, image: np.ndarray) -> np.ndarray:
        """Return `image`, which has the view's size, on the source's pixels. Values are not interpolated."""
        if self.is_exact:
            return cv2.rotate(image, _ROTATION_CODES[360 - self.roll_deg])
        return cv2.remap(image, *_compute_view_maps(self), cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    def _transform_image(self, image: np.ndarray) -> np.ndarray:
        if self.is_exact:
            return cv2.rotate(image, _ROTATION_CODES[self.roll_deg])
        if image.ndim == 2:
            return cv2.remap(image, *_compute_source_maps(self, get_image_size(image), True), cv2.INTER_NEAREST)
        scale = self.camera.intrinsics.fx / self.source.intrinsics.fx
        while (scale := scale * 2) < 1.2 and min(image.shape[:2]) > 1:  # interpolation alone would alias
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        maps = _compute_source_maps(self, get_image_size(image), False)
        return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderValue=COLOR_PADDING)

    def _sample_outlines(self, boxes: np.ndarray) -> np.ndarray:
        """Return (N, points) on the presumed outline of each box's object. A box's coordinates are pixel edges."""
        angles = np.linspace(0, math.tau, 32, endpoint=False)
        x, y = np.cos(angles), np.sin(angles)
        radii = (np.abs(x) ** BOX_OUTLINE_EXPONENT + np.abs(y) ** BOX_OUTLINE_EXPONENT) ** (-1 / BOX_OUTLINE_EXPONENT)
        left, top, right, bottom = (boxes - 0.5).T[..., None]
        return (left + right + (right - left) * x * radii + 1j * (top + bottom + (bottom - top) * y * radii)) / 2

    def _map_points_to_source(self, pixels: np.ndarray) -> np.ndarray:
        points = _normalize_pixels(pixels, self.camera.intrinsics) * _compute_rotation(self.roll_deg)
        if self.is_equidistant:
            angles = np.abs(points) + 1e-9
            points = points * (np.tan(np.minimum(angles, MAX_RAY_ANGLE)) / angles)
            if self.source.distortion:
                x, y = distort_rays(points.real, points.imag, self.source.distortion)
                # Beyond the image, a distortion polynomial can fold back into it.
                is_outside = angles > np.abs(_sample_border(self.source, True)).max()
                points = np.where(is_outside, points * 100, x + 1j * y)
        return _denormalize_points(points, self.source.intrinsics)

    def _map_points_to_view(self, pixels: np.ndarray) -> np.ndarray:
        points = _project_pixels(pixels, self.source, self.is_equidistant) * _compute_rotation(-self.roll_deg)
        return _denormalize_points(points, self.camera.intrinsics)


def create_view(frame: Frame, roll_deg: int, allow_equidistant: bool = True) -> View | None:
    """Return the view that undoes `roll_deg` in `frame` and enlarges a wide lens's center, or None if none is needed.

    `roll_deg` is the clockwise angle by which the scene appears turned.
    """
    width, height = frame.size
    intrinsics = frame.intrinsics or Intrinsics(max(frame.size), max(frame.size), (width - 1) / 2, (height - 1) / 2)
    return _create_view(Camera(frame.size, intrinsics, frame.distortion), roll_deg % 360, allow_equidistant)


def rotate_about_optical_axis(vector: Vector, angle_deg: float) -> Vector:
    """Return `vector`, in the optical frame, turned clockwise in the image by `angle_deg`."""
    rotated = complex(vector[0], vector[1]) * _compute_rotation(angle_deg)
    return rotated.real, rotated.imag, vector[2]


def compute_roll_degrees(up: Vector) -> float:
    """Return the clockwise angle, -180..180, from the top of the image to `up`, which is in the optical frame."""
    return math.degrees(math.atan2(up[0], -up[1]))


@functools.lru_cache(maxsize=256)
def _create_view(source: Camera, roll_deg: int, allow_equidistant: bool) -> View | None:
    native_extent, angular_extent = (
        max(np.ptp(border.real), np.ptp(border.imag))
        for border in (_sample_border(source, flag) for flag in (False, True))
    )
    is_equidistant = (
        allow_equidistant and MIN_EQUIDISTANT_GAIN < float(native_extent / angular_extent) < MAX_EQUIDISTANT_GAIN
    )
    if not (roll_deg or is_equidistant):
        return None
    border = _sample_border(source, is_equidistant) * _compute_rotation(-roll_deg)
    extent = np.array([np.ptp(border.real), np.ptp(border.imag)])
    fx, fy = source.intrinsics[:2]
    if roll_deg % 90 == 0 and not is_equidistant:
        fx, fy = (fy, fx) if roll_deg % 180 else (fx, fy)
    else:
        fx = fy = min(fx, MAX_RESAMPLED_EDGE_LENGTH / float(extent.max()))
    width, height = (max(1, round(length)) for length in (extent * (fx, fy)).tolist())
    intrinsics = Intrinsics(fx, fy, -0.5 - float(border.real.min()) * fx, -0.5 - float(border.imag.min()) * fy)
    distortion = _EQUIDISTANT if is_equidistant else _rotate_distortion(source.distortion, -roll_deg)
    return View(source, Camera((width, height), intrinsics, distortion), roll_deg, is_equidistant)


@functools.lru_cache(maxsize=16)
def _sample_border(camera: Camera, is_equidistant: bool) -> np.ndarray:
    """Return points along the border of the image of `camera`, as `_project_pixels` does."""
    (width, height), steps = camera.size, np.linspace(0, 1, 17)
    edges = [steps * width, steps * width + 1j * height, 1j * steps * height, width + 1j * steps * height]
    return _project_pixels(np.concatenate(edges) - (0.5 + 0.5j), camera, is_equidistant)


def _project_pixels(pixels: np.ndarray, camera: Camera, is_equidistant: bool) -> np.ndarray:
    """Return `pixels` in focal lengths from the optical axis, or if `is_equidistant` in radians from it."""
    if not is_equidistant:
        return _normalize_pixels(pixels, camera.intrinsics)
    x, y = undistort_points(pixels.real, pixels.imag, camera.intrinsics, camera.distortion)
    x, y = distort_rays(x, y, _EQUIDISTANT)
    return x + 1j * y


def _rotate_distortion(distortion: DistortionModel | None, angle_deg: float) -> DistortionModel | None:
    """The radial terms are symmetric, and the two tangential ones form a vector."""
    if distortion is None or distortion.is_fisheye:
        return distortion
    k1, k2, p1, p2, *others = distortion.coefficients
    p2, p1, _ = rotate_about_optical_axis((p2, p1, 0), angle_deg)
    return DistortionModel((k1, k2, p1, p2, *others[:4]))


@functools.lru_cache(maxsize=8)
def _compute_source_maps(view: View, image_size: Size, is_nearest: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the maps for `cv2.remap` from an image of `image_size` that covers the source's."""
    pixels = view._map_points_to_source(_create_pixel_grid(view.camera.size))
    x, y = (
        np.asarray((coordinates + 0.5) * (length / source_length) - 0.5, np.float32)
        for coordinates, length, source_length in zip(
            (pixels.real, pixels.imag), image_size, view.source.size, strict=True
        )
    )
    return cv2.convertMaps(x, y, cv2.CV_16SC2, nninterpolation=is_nearest)


@functools.lru_cache(maxsize=4)
def _compute_view_maps(view: View) -> tuple[np.ndarray, np.ndarray]:
    pixels = view._map_points_to_view(_create_pixel_grid(view.source.size))
    return pixels.real.astype(np.float32), pixels.imag.astype(np.float32)


def _create_pixel_grid(size: Size) -> np.ndarray:
    return np.arange(size[0], dtype=np.float32) + 1j * np.arange(size[1], dtype=np.float32)[:, None]


def _enclose_points(pixels: np.ndarray, size: Size) -> np.ndarray:
    x, y = pixels.real + 0.5, pixels.imag + 0.5
    return np.stack([x.min(1), y.min(1), x.max(1), y.max(1)], 1).clip(0, (*size, *size))


def _normalize_pixels(pixels: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    return (pixels.real - intrinsics.cx) / intrinsics.fx + 1j * ((pixels.imag - intrinsics.cy) / intrinsics.fy)


def _denormalize_points(points: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
    return points.real * intrinsics.fx + intrinsics.cx + 1j * (points.imag * intrinsics.fy + intrinsics.cy)


def _compute_rotation(angle_deg: float) -> complex:
    return (1, 1j, -1, -1j)[int(angle_deg // 90) % 4] * cmath.rect(1, math.radians(angle_deg % 90))
