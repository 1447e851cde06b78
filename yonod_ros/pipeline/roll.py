"""The angle by which a camera's image is turned before detection."""

import math

from yonod_ros.core.geometry.camera import Vector
from yonod_ros.core.geometry.view import compute_roll_degrees

# These are from the nearest quarter turn. A rotated image is shrunk more, so it is turned only as far as needed.
REMAINING_ROLL_DEG = 10
RESAMPLED_ROLL_DEG = (20, 16)  # the rolls at which resampling begins and ends
ROLL_STEP_DEG = 5  # so that a camera that shakes reuses its resampling maps
MIN_UP_IN_IMAGE = 0.3  # the length of up's projection, at 17 degrees from the vertical


def has_defined_roll(up: Vector) -> bool:
    """Return whether the unit vector `up` is far enough from the optical axis for the image to have a top."""
    return math.hypot(*up[:2]) >= MIN_UP_IN_IMAGE


def select_roll_degrees(up: Vector | None, previous_deg: int = 0) -> int:
    """Return the roll to undo, 0..359, for `up` in the optical frame, or `previous_deg` if that does not define it."""
    if up is None or not has_defined_roll(up):
        return previous_deg
    roll = compute_roll_degrees(up)
    residual = math.remainder(roll, 90)
    max_uncorrected = RESAMPLED_ROLL_DEG[previous_deg % 90 != 0]
    remaining = residual if abs(residual) <= max_uncorrected else math.copysign(REMAINING_ROLL_DEG, residual)
    return round((roll - remaining) / ROLL_STEP_DEG) * ROLL_STEP_DEG % 360


def select_quarter_turn(up: Vector) -> int:
    """Return the multiple of 90 degrees, 0..270, that is nearest to the roll of `up` in the optical frame."""
    return round(select_roll_degrees(up) / 90) * 90 % 360
