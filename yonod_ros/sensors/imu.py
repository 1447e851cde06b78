"""The direction against gravity in an IMU's frame."""

import math
from collections import deque

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.messages.types import Message, get_frame_id, get_timestamp

MAX_SAMPLE_COUNT = 1000
GRAVITY_M_S2 = 9.81
GRAVITY_TOLERANCE = 0.35  # of the mean sample's length. An acceleration with gravity removed is far shorter
WINDOW_S = 0.15  # either side of the image's stamp; averages out an accelerometer's vibration
ABSENT_COVARIANCE = -1  # REP 145: in a covariance's first element


class ImuGravityFilter:
    """Averages an IMU's up vector around a given time."""

    def __init__(self) -> None:
        self.frame_id = ""
        self._samples: deque[tuple[float, float, float, float]] = deque(maxlen=MAX_SAMPLE_COUNT)  # stamp, x, y, z

    def add_message(self, message: Message) -> None:
        """Add the sensor_msgs/Imu `message`."""
        stamp = get_timestamp(message.header) or 0.0
        up = _extract_up(message)
        if self._samples and stamp < self._samples[-1][0] - WINDOW_S:
            self._samples.clear()
        self.frame_id = get_frame_id(message.header)
        self._samples.append((stamp, *up))

    def get_up(self, stamp: float | None) -> np.ndarray | None:
        """Return the up vector at `stamp` (the latest if None), or None if no sample is near that time.

        Raises:
            InputError: The samples do not measure gravity.
        """
        if not self._samples:
            return None
        stamp = self._samples[-1][0] if stamp is None else stamp
        samples = [sample[1:] for sample in self._samples if abs(sample[0] - stamp) <= WINDOW_S]
        if not samples:
            return None
        up = np.mean(samples, 0)
        if abs((length := float(np.linalg.norm(up))) - 1) > GRAVITY_TOLERANCE:
            raise InputError(
                f"its mean acceleration is {length * GRAVITY_M_S2:.1f} m/s^2, expected about {GRAVITY_M_S2}; "
                "has gravity been removed from it?"
            )
        return up


def _extract_up(message: Message) -> tuple[float, float, float]:
    acceleration, orientation = message.linear_acceleration, message.orientation
    specific_force = (acceleration.x, acceleration.y, acceleration.z)  # at rest, an accelerometer reads +g along up
    has_acceleration = (
        message.linear_acceleration_covariance[0] != ABSENT_COVARIANCE and 0 < math.hypot(*specific_force) < 1e3
    )
    x, y, z, w = orientation.x, orientation.y, orientation.z, orientation.w
    has_orientation = message.orientation_covariance[0] != ABSENT_COVARIANCE and 0.9 < math.hypot(x, y, z, w) < 1.1
    # Drivers that estimate no orientation often leave the identity in it, without marking it absent.
    if has_orientation and (x or y or z or not has_acceleration):
        up = (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y))
        z_is_down = has_acceleration and np.dot(up, specific_force) < -GRAVITY_M_S2 / 2  # a north, east, down world
        return (-up[0], -up[1], -up[2]) if z_is_down else up
    if has_acceleration:
        return acceleration.x / GRAVITY_M_S2, acceleration.y / GRAVITY_M_S2, acceleration.z / GRAVITY_M_S2
    raise InputError("the message has neither an orientation nor an acceleration")
