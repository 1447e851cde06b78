"""The interface between `Detector` and one architecture on one runtime."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from yonod_ros.core.geometry.camera import Size
from yonod_ros.encoding.arrays import Array
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions
from yonod_ros.inference.runtimes.base import Runtime


class Predictor(ABC):
    """Turns encoded images into boxes. Subclasses set the attributes."""

    runtime: Runtime
    encoder: Encoder
    network_time_s = 0.0  # of the last call
    supports_batches = False

    @property
    def batch_sizes(self) -> Collection[int]:
        return (1,)

    def add_batch_size(self, batch_size: int) -> None:
        """Compile the network for `batch_size`. Only a predictor that `supports_batches` implements it."""
        raise NotImplementedError

    def select_other_input_size(self, frame_size: Size, allows_larger_input: bool) -> Size | None:
        """Return an input size that shrinks a frame of `frame_size` much less than this predictor's, or None."""
        return None

    def create_for_input_size(self, input_size: Size) -> "Predictor":
        """Compile the same network for `input_size`, from `select_other_input_size`."""
        raise NotImplementedError

    @abstractmethod
    def predict_batch(self, images: Sequence[Array], options: Sequence[PostprocessOptions]) -> list[DetectionArrays]:
        """Detect in `images`, each (1, H, W, 3) uint8 from `encoder`. Their count must be one of `batch_sizes`."""


def list_batch_sizes(camera_count: int) -> list[int]:
    """Return the batch sizes above 1 for `camera_count` cameras. Each is compiled separately, so there are few."""
    return [batch_size for batch_size in (2, 4) if batch_size <= camera_count]
