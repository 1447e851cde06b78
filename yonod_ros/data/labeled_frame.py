"""A frame with its ground-truth boxes."""

from dataclasses import dataclass

import numpy as np

from yonod_ros.core.frame import Frame


@dataclass(frozen=True)
class LabeledFrame:
    frame: Frame
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2 in pixels
    labels: tuple[str, ...]
