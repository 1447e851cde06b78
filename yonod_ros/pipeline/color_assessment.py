"""Judges from a sensor status whether color is informative.

Each limit is near the extreme of good images, so it applies to any fault that moves an image out of their range.
"""

from collections import defaultdict
from typing import NamedTuple

from yonod_ros.pipeline.debouncing import HysteresisThreshold
from yonod_ros.sensors.status import Fault, SensorStatus

# Each pair holds the level at which a fault begins, and the level at which it ends.
POOR_NOISE_RATIO, USELESS_NOISE_RATIO = (1.6, 1.4), (2.0, 1.8)
HARMFUL_NOISE_STD = (3.2, 2.8)  # weaker noise does not mislead the network, however little else the image shows
POOR_CLIPPED_FRACTION, USELESS_CLIPPED_FRACTION = (0.82, 0.76), (0.93, 0.88)
POOR_SHARPNESS = (0.76, 0.84)
# Two moderate signs count as one strong one: an unusual image must agree with depth as well as a typical one does.
POOR_EDGE_AGREEMENT, POOR_EDGE_AGREEMENT_IF_UNUSUAL = (0.36, 0.44), (0.7, 0.76)
UNUSUAL_SEAM_STRENGTH, UNUSUAL_CLIPPED_FRACTION = (6.0, 5.0), (0.68, 0.62)
FEATURELESS_CONTRAST = (4.0, 6.0)
# A featureless image is taken for a wall if it is as bright and as gray as this, and for a covered lens otherwise.
MIN_WALL_LUMA, MAX_WALL_TINT = 70.0, 0.45
ONSET_DELAY_S = 0.3  # that good color must be poor for, since a camera that turns quickly blurs a few frames


class ColorQuality(NamedTuple):
    useless_fault: Fault | None  # why color must not be used at all
    poor_fault: Fault | None  # why depth alone is better, if it is usable


class ColorAssessor:
    """It keeps the hysteresis of one camera."""

    def __init__(self) -> None:
        self._thresholds: defaultdict[str, HysteresisThreshold] = defaultdict(HysteresisThreshold)
        self._last_good_time: float | None = None

    def assess_color(self, status: SensorStatus, depth_fault: Fault | None, now: float) -> ColorQuality:
        """Return the quality of the color in `status` at `now`, in seconds. `depth_fault` is from the same status."""
        if status.exposure is None:
            self._last_good_time = None
            return ColorQuality(None, None)
        statistics, thresholds = status.color_statistics, self._thresholds
        agreement = None if depth_fault else status.consistency.edge_agreement
        has_noise = thresholds["noise"].is_high(statistics.noise_std, *HARMFUL_NOISE_STD)
        is_featureless = thresholds["contrast"].is_low(statistics.contrast, *FEATURELESS_CONTRAST)
        has_seams = thresholds["seams"].is_high(statistics.seam_strength, *UNUSUAL_SEAM_STRENGTH)
        is_unusual = thresholds["unusual"].is_high(statistics.clipped_fraction, *UNUSUAL_CLIPPED_FRACTION) or has_seams
        agreement_limits = POOR_EDGE_AGREEMENT_IF_UNUSUAL if is_unusual else POOR_EDGE_AGREEMENT
        is_mismatched = agreement is not None and thresholds["edges"].is_low(agreement, *agreement_limits)
        resembles_wall = status.exposure.luma >= MIN_WALL_LUMA and statistics.tint <= MAX_WALL_TINT
        # Depth shows whether there is anything to see. If it is blank too, the camera is covered.
        is_covered = is_mismatched or (
            depth_fault is not None and (depth_fault is Fault.BLANK_DEPTH or not resembles_wall)
        )
        useless_faults = {
            Fault.FROZEN_COLOR: status.consistency.is_color_frozen,
            Fault.NOISY_COLOR: thresholds["only noise"].is_high(statistics.noise_ratio, *USELESS_NOISE_RATIO)
            and has_noise,
            Fault.UNEVEN_EXPOSURE: thresholds["all clipped"].is_high(
                statistics.clipped_fraction, *USELESS_CLIPPED_FRACTION
            ),
            Fault.FEATURELESS_COLOR: is_featureless and is_covered,
        }
        poor_faults = {
            Fault.NOISY_COLOR: thresholds["noisy"].is_high(statistics.noise_ratio, *POOR_NOISE_RATIO) and has_noise,
            Fault.UNEVEN_EXPOSURE: thresholds["clipped"].is_high(statistics.clipped_fraction, *POOR_CLIPPED_FRACTION),
            Fault.BLURRED_COLOR: thresholds["sharpness"].is_low(statistics.sharpness, *POOR_SHARPNESS),
            Fault.MISMATCHED_COLOR: is_mismatched,
        }
        useless_fault, poor_fault = (next(filter(faults.get, faults), None) for faults in (useless_faults, poor_faults))
        if not (useless_fault or poor_fault):
            self._last_good_time = now
        is_lasting = self._last_good_time is None or now - self._last_good_time >= ONSET_DELAY_S
        return ColorQuality(useless_fault, poor_fault if is_lasting else None)
