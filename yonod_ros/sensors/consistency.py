"""Compares color with depth: whether their edges agree, and whether color changes when depth does."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from yonod_ros.core.frame import convert_depth_to_meters, get_image_size
from yonod_ros.sensors.edge_agreement import measure_edge_agreement

SMOOTHING_S = 0.6
PRIOR_AGREEMENT, PRIOR_WEIGHT = 0.7, 0.33  # smooth a stream's first measurement, which may be of a fast movement
MIN_DEPTH_CHANGE = 0.08  # relative, of one pixel
MIN_CHANGED_DEPTH_FRACTION = 0.03
MIN_COLOR_CHANGE = 0.25  # of one pixel, relative to the thumbnail's standard deviation
MIN_CHANGED_COLOR_FRACTION = 0.002
FROZEN_DELAY_S = 0.15  # either stream may show a movement slightly before the other
_KERNEL = np.ones((3, 3), np.uint8)


class Consistency(NamedTuple):
    edge_agreement: float | None = None  # see `measure_edge_agreement`
    is_color_frozen: bool = False


NO_EVIDENCE = Consistency()


class ConsistencyMonitor:
    """Compares one camera's streams at each new color thumbnail, and smooths the result.

    Args:
        is_stream: False for a single frame, whose measurement is final.
    """

    def __init__(self, is_stream: bool = True) -> None:
        self._prior_weight = PRIOR_WEIGHT if is_stream else 0.0
        self.clear_history()

    def clear_history(self) -> None:
        self.consistency = NO_EVIDENCE
        self._compared_at = -math.inf
        self._compared_luma: np.ndarray | None = None
        self._reference: tuple[np.ndarray, np.ndarray] | None = None  # color and depth when color last changed
        self._depth_changed_at: float | None = None

    def has_compared(self, luma: np.ndarray) -> bool:
        """Return whether `consistency` is already that of the thumbnail `luma`."""
        return luma is self._compared_luma

    def compare_images(self, luma: np.ndarray, depth: np.ndarray, now: float) -> Consistency:
        """Update `consistency`, and return it.

        Args:
            luma: The color image's thumbnail, from `ColorStatistics`.
            depth: The depth of the same moment. It covers the color image, at any resolution.
            now: The time in seconds.
        """
        if (elapsed := now - self._compared_at) < 0:
            self.clear_history()
            elapsed = math.inf
        self._compared_at, self._compared_luma = now, luma
        depth = cv2.resize(depth, get_image_size(luma), interpolation=cv2.INTER_NEAREST_EXACT)
        depth = convert_depth_to_meters(depth)
        agreement, previous = measure_edge_agreement(luma, depth), self.consistency.edge_agreement
        if agreement is not None and previous is not None:
            agreement += (previous - agreement) * math.exp(-elapsed / SMOOTHING_S)
        elif agreement is not None:
            agreement += (PRIOR_AGREEMENT - agreement) * self._prior_weight
        self.consistency = Consistency(agreement, self._detect_frozen_color(luma, depth[1::2, 1::2], now))
        return self.consistency

    def check_without_depth(self, luma: np.ndarray) -> Consistency:
        """Return the consistency while there is no depth. Color that was frozen stays so until `luma` changes."""
        if not (self.consistency.is_color_frozen and self._reference and _is_same_color(luma, self._reference[0])):
            self.clear_history()
        return self.consistency._replace(edge_agreement=None)

    def _detect_frozen_color(self, luma: np.ndarray, depth: np.ndarray, now: float) -> bool:
        if self._reference is None or not _is_same_color(luma, self._reference[0]):
            self._reference, self._depth_changed_at = (luma, depth), None
            return False
        if self.consistency.is_color_frozen:
            return True
        reference_depth = self._reference[1]
        nearer_depth = np.minimum(depth, reference_depth)
        changed_mask = (nearer_depth > 0) & (np.abs(depth - reference_depth) > MIN_DEPTH_CHANGE * nearer_depth)
        # Noise changes single pixels and thin edges, and a movement changes areas.
        if cv2.countNonZero(cv2.erode(changed_mask.view(np.uint8), _KERNEL)) < MIN_CHANGED_DEPTH_FRACTION * depth.size:
            self._depth_changed_at = None
            return False
        if self._depth_changed_at is None:
            self._depth_changed_at = now
        return now - self._depth_changed_at >= FROZEN_DELAY_S


def _is_same_color(luma: np.ndarray, reference: np.ndarray) -> bool:
    if luma.shape != reference.shape:
        return False
    threshold = MIN_COLOR_CHANGE * cv2.meanStdDev(reference)[1].item()
    changes = cv2.resize(luma - reference, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # averages out noise
    return np.count_nonzero(np.abs(changes) > threshold) < MIN_CHANGED_COLOR_FRACTION * changes.size
