"""The interface of a runtime: the library and the precision that execute a network."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.arrays import Array
from yonod_ros.encoding.encoder import Encoder

if TYPE_CHECKING:
    from yonod_ros.inference.export_target import ExportTarget

# A compiled model. On a CPU it maps a NumPy array to NumPy arrays. On CUDA it maps a device tensor to device tensors,
# so that the encoded image is not copied to the host. Its next call may overwrite its outputs.
type Runner = Callable[[Array], Sequence[Array]]

NO_CUDA_MESSAGE = "PyTorch finds no CUDA device"


class RuntimeUnavailableError(InputError):
    """A runtime lacks a package or a device, at any precision."""


class Precision(StrEnum):
    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"


class Runtime:
    """Subclasses set `name`, and implement `compile_target`."""

    name: str
    device = "cpu"  # of its input
    is_reference = False  # eager PyTorch in float32, against which the others are verified
    supports_batches = True  # whether a batch is faster than its frames one by one

    def __init__(self, precision: Precision, thread_count: int) -> None:
        self.precision = precision
        self.thread_count = thread_count

    def __str__(self) -> str:
        return f"{self.name} {self.precision}"

    def create_encoder(self, recipe: EncodingConfig, input_size: Size) -> Encoder:
        """Return an encoder whose images are on `device`."""
        return Encoder(recipe, input_size)

    def upload_array(self, array: np.ndarray) -> Array:
        """Return `array` as a runner takes it."""
        return array

    def compile_target(self, target: "ExportTarget") -> Runner:
        """Compile `target`, and raise unless the result agrees with the reference."""
        raise NotImplementedError
