"""Writes an MP4 video that plays at the speed of the recording, whatever the rate of its images."""

from pathlib import Path

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import get_image_size
from yonod_ros.core.geometry.camera import Size

FRAMES_PER_SECOND = 15
MAX_STILL_S = 3  # a longer gap is cut
MAX_WIDTH = 1280


class VideoRecorder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: cv2.VideoWriter | None = None
        self._size: Size = (0, 0)
        self._current_image: np.ndarray | None = None
        self._frame_index = self._written_count = 0

    def add_image(self, image: np.ndarray, seconds: float) -> None:
        """Show the RGB `image` from the time `seconds` on. All images are scaled to the size of the first."""
        frame_index = round(seconds * FRAMES_PER_SECOND)
        if self._writer is None:
            scale = min(1, MAX_WIDTH / image.shape[1])
            width, height = (max(16, int(length * scale) // 2 * 2) for length in get_image_size(image))
            self._size = (width, height)
            self._writer = cv2.VideoWriter(
                str(self._path), cv2.VideoWriter.fourcc(*"mp4v"), FRAMES_PER_SECOND, self._size
            )
            if not self._writer.isOpened():
                raise InputError(f"{self._path}: OpenCV cannot write an MP4 video there")
        if self._current_image is not None:
            for _ in range(min(frame_index - self._frame_index, MAX_STILL_S * FRAMES_PER_SECOND)):
                self._writer.write(self._current_image)
                self._written_count += 1
        self._current_image = cv2.cvtColor(
            cv2.resize(image, self._size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR
        )
        self._frame_index = frame_index

    def close(self) -> None:
        if self._writer is not None and self._current_image is not None:
            self._writer.write(self._current_image)
            self._writer.release()
            # OpenCV reports no write errors.
            if cv2.VideoCapture(str(self._path)).get(cv2.CAP_PROP_FRAME_COUNT) != self._written_count + 1:
                raise InputError(f"{self._path.parent}: the video could not be written completely; is the disk full?")
