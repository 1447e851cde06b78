"""Checks for input that is valid but probably misconfigured."""

import math

import numpy as np

from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Intrinsics, Size
from yonod_ros.sensors.status import subsample_image
from yonod_ros.sensors.warning_registry import WarningRegistry

PLAUSIBLE_MEDIAN_M = (0.1, 30.0)
DEPTH_UNITS_ADVICE = "If depth has other units, set depth_units_per_metre (--depth-units-per-metre)"
MAX_FIELD_OF_VIEW_DEG = 160.0  # of a pinhole camera
MAX_PRINCIPAL_POINT_OFFSET = 0.2  # of the image


def add_frame_warnings(frame: Frame, warnings: WarningRegistry) -> None:
    """Add to `warnings` what is implausible about the depth and the intrinsics of `frame`."""
    if frame.source_depth is not None and (warning := check_depth_units(frame.source_depth)):
        warnings.add_warning("depth", warning)
    if frame.intrinsics and (warning := check_intrinsics(frame.intrinsics, frame.size)):
        warnings.add_warning("calibration", warning)


def check_depth_units(depth: np.ndarray) -> str | None:
    """Return a warning if the median of `depth` is implausible. Pass it unconverted: a wrong unit can look invalid."""
    is_float = depth.dtype.kind == "f"
    values = subsample_image(depth)
    values = values[(values > 0) & (values < (math.inf if is_float else np.iinfo(np.uint16).max))]
    if not values.size:
        return None
    median = float(np.partition(values, values.size // 2)[values.size // 2]) / (1 if is_float else 1000)
    if PLAUSIBLE_MEDIAN_M[0] <= median <= PLAUSIBLE_MEDIAN_M[1]:
        return None
    return f"the median depth is {median:.3f} m; 16-bit must be millimeters and float meters. {DEPTH_UNITS_ADVICE}"


def check_intrinsics(intrinsics: Intrinsics, size: Size) -> str | None:
    """Return a warning if `intrinsics` are implausible for an image of `size`."""
    if (field_of_view := 2 * math.degrees(math.atan(size[0] / 2 / intrinsics.fx))) > MAX_FIELD_OF_VIEW_DEG:
        return (
            f"a focal length of {intrinsics.fx:g} gives a field of view of {field_of_view:.0f} degrees; it must be in "
            "pixels, not millimeters. Set it with depth_intrinsics and rgb_intrinsics, or with --intrinsics"
        )
    if max(abs(intrinsics.cx / size[0] - 0.5), abs(intrinsics.cy / size[1] - 0.5)) <= MAX_PRINCIPAL_POINT_OFFSET:
        return None
    return "the principal point is far from the center; are the intrinsics for another resolution?"
