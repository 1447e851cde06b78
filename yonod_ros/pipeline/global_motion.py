"""Estimates the shift of the whole image between frames."""

import cv2
import numpy as np

from yonod_ros.core.frame import Frame, Modality

THUMBNAIL_SIZE = (80, 60)
MIN_RESPONSE = 0.15
_WINDOW = np.sqrt(cv2.createHanningWindow(THUMBNAIL_SIZE, cv2.CV_32F))


class GlobalMotionEstimator:
    """Uses phase correlation, on depth where possible, since depth is the same by day and by night."""

    def __init__(self) -> None:
        self._thumbnails: dict[str, np.ndarray] = {}

    def estimate_shift(self, frame: Frame, modality: Modality) -> np.ndarray | None:
        """Return the shift since the previous `frame`, in image widths and heights, or None if it is unknown."""
        # Color is read only if the detector used it.
        images = {
            "depth": frame.depth,
            "rgb": frame.rgb if modality.uses_rgb else None,
        }
        previous_thumbnails = self._thumbnails
        self._thumbnails = {name: _create_thumbnail(image) for name, image in images.items() if image is not None}
        for name, thumbnail in self._thumbnails.items():
            if name in previous_thumbnails:
                shift, response = cv2.phaseCorrelate(previous_thumbnails[name], thumbnail)
                if response >= MIN_RESPONSE:
                    return np.divide(shift, THUMBNAIL_SIZE)
        return None


def _create_thumbnail(image: np.ndarray) -> np.ndarray:
    resized = cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_NEAREST)
    if resized.ndim == 3:
        values = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY).astype(np.float32)
        return (values - cv2.mean(values)[0]) * _WINDOW
    # Holes are ignored: many are sensor artifacts, which do not move with the scene.
    is_valid = resized > 0
    values = np.log(resized, out=np.zeros_like(resized), where=is_valid)
    return (values - cv2.mean(values, is_valid.view(np.uint8))[0]) * is_valid * _WINDOW
