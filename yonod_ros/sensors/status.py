"""The state of a camera's sensors, from which the modality is selected, and the image statistics in it."""

import time
from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from yonod_ros.core.frame import convert_depth_to_meters
from yonod_ros.sensors.color_statistics import (
    GOOD_COLOR_STATISTICS,
    MIN_EDGE_LENGTH,
    ColorSampler,
    ColorStatistics,
)
from yonod_ros.sensors.consistency import NO_EVIDENCE, Consistency, ConsistencyMonitor

SAMPLE_COLUMN_COUNT = 80
SATURATED_LUMA = 250
STUCK_DEPTH_FRACTION = 0.97  # of the valid pixels, with one value; noise and slope give a real wall many values


class Fault(StrEnum):
    """A reason not to use an input. The values are published, in results and diagnostics."""

    STARTING = "starting"
    NO_COLOR = "no colour"
    COLOR_DISABLED = "colour disabled"
    DARK = "dark"
    NIGHT = "night"
    OVEREXPOSED = "overexposed"
    NOISY_COLOR = "noisy colour"
    BLURRED_COLOR = "blurred colour"
    UNEVEN_EXPOSURE = "uneven exposure"
    FEATURELESS_COLOR = "featureless colour"
    FROZEN_COLOR = "frozen colour"
    MISMATCHED_COLOR = "colour does not match depth"
    NO_DEPTH = "no depth"
    BLANK_DEPTH = "blank depth"
    CONSTANT_DEPTH = "constant depth"
    UNALIGNED = "unaligned"
    UNSYNCHRONIZED = "unsynchronised"


@dataclass(frozen=True)
class Exposure:
    luma: float  # the mean, 0..255
    saturated_fraction: float = 0.0  # of the pixels


@dataclass(frozen=True)
class SensorStatus:
    """The field of a sensor that is missing or has stopped is None."""

    exposure: Exposure | None
    valid_depth_fraction: float | None
    pairing_fault: Fault | None = None  # why color and depth cannot be mixed
    illuminance_lux: float | None = None
    minute_of_day: int = 0
    color_statistics: ColorStatistics = GOOD_COLOR_STATISTICS
    consistency: Consistency = NO_EVIDENCE
    constant_depth_fraction: float = 0.0  # of the valid pixels, that have the most common value


class FrameStatusMonitor:
    """Measures the status of a stream of frames. `FrameAssembler` does that for messages."""

    def __init__(self, is_stream: bool = True) -> None:
        self._color_sampler, self._consistency_monitor = ColorSampler(), ConsistencyMonitor(is_stream)

    def measure_status(self, rgb: np.ndarray | None, depth: np.ndarray | None, now: float) -> SensorStatus:
        """Return the status for the aligned images `rgb` and `depth` at `now`, in seconds."""
        exposure, statistics, monitor = None, GOOD_COLOR_STATISTICS, self._consistency_monitor
        if rgb is not None:
            exposure = measure_exposure(rgb)
            statistics = self._color_sampler.sample_statistics(rgb, exposure.luma, now)
        if (luma := statistics.thumbnail) is None:
            consistency = NO_EVIDENCE
        elif depth is None:
            consistency = monitor.check_without_depth(luma)
        else:
            consistency = (
                monitor.consistency if monitor.has_compared(luma) else monitor.compare_images(luma, depth, now)
            )
        return SensorStatus(
            exposure,
            None if depth is None else measure_valid_depth_fraction(depth),
            color_statistics=statistics,
            consistency=consistency,
            constant_depth_fraction=0.0 if depth is None else measure_constant_depth_fraction(depth),
        )


def measure_exposure(rgb: np.ndarray) -> Exposure:
    """Return the exposure of `rgb`, (H, W, 3) uint8."""
    luma = cv2.cvtColor(subsample_image(rgb), cv2.COLOR_RGB2GRAY)
    return Exposure(cv2.mean(luma)[0], np.count_nonzero(luma >= SATURATED_LUMA) / luma.size)


def measure_valid_depth_fraction(depth: np.ndarray) -> float:
    """Return the fraction of valid pixels in `depth`, (H, W) uint16 millimeters or float meters."""
    depth_m = convert_depth_to_meters(subsample_image(depth))
    return cv2.countNonZero(depth_m) / depth_m.size


def measure_constant_depth_fraction(depth: np.ndarray) -> float:
    """Return the fraction of the valid pixels of `depth` that equal their median, which any majority value does."""
    if min(depth.shape) < MIN_EDGE_LENGTH:
        return 0.0
    values = convert_depth_to_meters(subsample_image(depth)[::2, ::2]).ravel()
    values = np.sort(values[values > 0])
    return np.count_nonzero(values == values[len(values) // 2]) / len(values) if len(values) else 0.0


def is_depth_stuck(depth: np.ndarray) -> bool:
    """Return whether `depth` has one value almost everywhere, as that of a stuck or saturated sensor does."""
    return measure_constant_depth_fraction(depth) > STUCK_DEPTH_FRACTION


def get_minute_of_day(unix_time: float) -> int:
    """Return the minutes after local midnight at `unix_time`, in seconds."""
    local_time = time.localtime(unix_time)
    return local_time.tm_hour * 60 + local_time.tm_min


def subsample_image(image: np.ndarray) -> np.ndarray:
    """Return a few thousand pixels of `image` on a regular grid, which suffices for a statistic."""
    step = image.shape[1] // SAMPLE_COLUMN_COUNT | 1  # odd, so that it does not alias with a pattern of period 2
    return np.ascontiguousarray(image[::step, ::step])
