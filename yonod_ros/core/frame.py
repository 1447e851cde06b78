"""The pipeline's input. Depth units and validity, and the image size limits, are defined here."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.geometry.camera import DistortionModel, Intrinsics, Size, Vector, format_size, parse_intrinsics
from yonod_ros.core.validation import CaseInsensitiveEnum

HORIZONTAL_CAMERA_UP: Vector = (0.0, -1.0, 0.0)  # optical axes are right, down, forward (REP 103)
MAX_DEPTH_M = 65.5345  # excludes 65535 mm, which drivers send for "no return"
DEFAULT_IMAGE_SIZE: Size = (640, 480)
MAX_EDGE_LENGTH = 8192
MAX_PIXEL_COUNT = 4096 * 4096


class Modality(CaseInsensitiveEnum):
    """The type of image that the detector receives."""

    RGB = "rgb"
    DHS = "dhs"
    CPPM = "cppm"
    NONE = "none"

    @property
    def uses_rgb(self) -> bool:
        return self in (Modality.RGB, Modality.CPPM)

    @property
    def uses_depth(self) -> bool:
        return self in (Modality.DHS, Modality.CPPM)


INPUT_MODALITIES = (Modality.RGB, Modality.DHS, Modality.CPPM)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Frame:
    """The images of one camera at one time. Either image may be missing.

    Args:
        rgb: (H, W, 3) uint8, in RGB order.
        depth: (H, W) along the optical axis, aligned with `rgb`: uint16 millimeters or float meters. The attribute
            is float32 meters, and 0 where invalid.
        intrinsics: fx, fy, cx, cy in pixels. Required with `depth`.
        up: The direction against gravity in the optical frame, if known. The attribute is a unit vector.
        stamp: Seconds, on any clock. Frames with stamps form a stream; a frame without one is processed alone.
        distortion: The lens distortion of both images, if they are not rectified.
        size: The width and height that `intrinsics` describe, if `depth` covers that image at another resolution.
        pose: The (4, 4) transform from the optical frame to a fixed frame whose z is up, if known.
    """

    rgb: np.ndarray | None
    depth: np.ndarray | None
    intrinsics: Intrinsics | None
    up: Vector | None
    stamp: float | None
    distortion: DistortionModel | None
    size: Size
    pose: np.ndarray | None
    source_depth: np.ndarray | None  # `depth` before invalid values were removed, which a wrong unit can cause

    def __init__(
        self,
        rgb: np.ndarray | None = None,
        depth: np.ndarray | None = None,
        intrinsics: Sequence[float] | None = None,
        up: Sequence[float] | None = None,
        stamp: float | None = None,
        distortion: DistortionModel | None = None,
        size: Size | None = None,
        pose: np.ndarray | None = None,
    ) -> None:
        rgb, depth = (None if image is None else np.asarray(image) for image in (rgb, depth))
        for description, image in (("color image", rgb), ("depth image", depth)):
            if image is not None and image.ndim >= 2:
                validate_image_size(*get_image_size(image), description)
        if rgb is not None and (rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size):
            raise InputError(f"rgb must be uint8 of shape (height, width, 3), got {rgb.dtype} {rgb.shape}")
        source_depth = depth
        if depth is None:
            size, intrinsics = (0, 0) if rgb is None else get_image_size(rgb), None
        else:
            depth = convert_depth_to_meters(depth)
            size = size or get_image_size(depth)
            if rgb is not None and get_image_size(rgb) != size:
                raise InputError(
                    f"depth is {format_size(size)} but rgb is {format_size(get_image_size(rgb))}: "
                    "depth must be aligned to the color image"
                )
            if intrinsics is None:
                raise InputError("depth requires the camera's intrinsics (fx, fy, cx, cy), got None")
            intrinsics = parse_intrinsics(intrinsics, size)
        if stamp is not None and not math.isfinite(stamp):
            raise InputError(f"stamp must be a finite number of seconds, or None, got {stamp}")
        if pose is not None:
            pose = _parse_pose(pose)
            up = pose[2, :3].tolist() if up is None else up
        vars(self).update(  # a frozen dataclass rejects attribute assignment
            rgb=rgb,
            depth=depth,
            intrinsics=intrinsics,
            up=None if up is None else normalize_up_vector(up),
            stamp=None if stamp is None else float(stamp),
            distortion=distortion,
            size=size,
            pose=pose,
            source_depth=source_depth,
        )

    def replace_up(self, up: Vector) -> Self:
        """Return a frame that shares these images, with the unit vector `up` in the optical frame."""
        return self._replace_fields(up=up)

    def replace_pose(self, pose: np.ndarray | None) -> Self:
        """Return a frame that shares these images and `up`, with the (4, 4) rigid transform `pose`."""
        return self._replace_fields(pose=pose)

    def replace_rgb(self, rgb: np.ndarray) -> Self:
        """Return a frame with the color image `rgb`, which must have the size and type of this frame's."""
        return self._replace_fields(rgb=rgb)

    def apply_depth_units(self, units_per_meter: float) -> Self:
        """Return the frame with the given depth read as `units_per_meter`. 0 keeps the standard units."""
        if self.source_depth is None or not units_per_meter:
            return self
        depth = convert_depth_units(self.source_depth, units_per_meter)
        return self._replace_fields(depth=convert_depth_to_meters(depth), source_depth=depth)

    def select_images(self, modality: Modality) -> Self:
        """Return a frame without the image that `modality` does not use."""
        return self._replace_fields(
            rgb=self.rgb if modality.uses_rgb else None, depth=self.depth if modality.uses_depth else None
        )

    def _replace_fields(self, **fields: object) -> Self:
        frame = copy.copy(self)
        vars(frame).update(fields)
        return frame


def _parse_pose(pose: np.ndarray) -> np.ndarray:
    pose = np.array(pose, float)
    if pose.shape != (4, 4) or not np.isfinite(pose).all() or abs(np.linalg.det(pose[:3, :3]) - 1) > 0.1:
        raise InputError(f"pose must be a finite rigid transform of shape (4, 4), got {pose.tolist()}")
    return pose


def get_image_size(image: np.ndarray) -> Size:
    """Return the width and height of `image`, an (H, W) or (H, W, C) array."""
    return image.shape[1], image.shape[0]


def validate_image_size(width: int, height: int, description: str) -> None:
    """Raise an `InputError` about `description` if the size is empty or above the limits. Call it before allocating."""
    if min(width, height) < 1:
        raise InputError(f"the {description} is empty ({width}x{height})")
    if max(width, height) > MAX_EDGE_LENGTH or width * height > MAX_PIXEL_COUNT:
        raise InputError(
            f"the {description} is {width}x{height}; "
            f"the limit is {MAX_EDGE_LENGTH} pixels an edge and {MAX_PIXEL_COUNT:,} in total"
        )


def normalize_up_vector(values: Sequence[float]) -> Vector:
    """Return the three `values` as a unit vector, or raise an `InputError` if they have no direction."""
    length = math.hypot(*values)
    if len(values) != 3 or not 0 < length < math.inf:
        raise InputError(f"up must be three finite numbers, not all zero, got {list(values)}")
    x, y, z = (float(value) / length for value in values)
    return x, y, z


def convert_depth_units(depth: np.ndarray, units_per_meter: float) -> np.ndarray:
    """Return `depth`, (H, W) uint16 or float with `units_per_meter`, in standard units. 0 means that it has those."""
    is_integer = depth.dtype.kind == "u"
    if units_per_meter in (0, 1000 if is_integer else 1):
        return depth
    depth_m = np.multiply(depth, np.float32(1 / units_per_meter), dtype=np.float32)
    return depth_m * (depth != np.iinfo(np.uint16).max) if is_integer else depth_m


def convert_depth_to_meters(depth: np.ndarray) -> np.ndarray:
    """Return `depth`, (H, W) uint16 millimeters or float meters (REP 118), as float32 meters with 0 where invalid."""
    if depth.ndim != 2 or not depth.size:
        raise InputError(f"depth must be one channel of shape (height, width), got {depth.shape}")
    if depth.dtype.kind == "u" and depth.dtype.itemsize == 2:
        depth_m = np.multiply(depth, np.float32(0.001), dtype=np.float32, order="C")
    elif depth.dtype.kind == "f":
        depth_m = depth.astype(np.float32, order="C")
        cv2.patchNaNs(depth_m, 0)
        cv2.threshold(depth_m, 0, 0, cv2.THRESH_TOZERO, dst=depth_m)
    else:
        raise InputError(f"depth must be 16-bit millimeters or floating-point meters, got {depth.dtype}")
    return cv2.threshold(depth_m, MAX_DEPTH_M, 0, cv2.THRESH_TOZERO_INV, dst=depth_m)[1]
