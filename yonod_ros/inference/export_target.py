"""What a runtime compiles: a network, or part of one, at one input shape."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from yonod_ros.core.cache import format_entry_name, load_or_build
from yonod_ros.core.files import compute_sha256
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.resources import compute_source_digest
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.runtimes.base import Precision

if TYPE_CHECKING:
    from torch import nn

EXPORT_LOCK = threading.Lock()  # torch.export has process-wide state, and a model may be compiled in the background
INPUT_NAME = "image"
_SOURCE_PACKAGES = ("inference", "modeling", "encoding")  # they determine what is computed, and how it is verified


class ExportTarget(ABC):
    """Its `cache_key` is available without loading the network."""

    output_names: tuple[str, ...]

    def __init__(self, bundle: Bundle, size: Size, batch_size: int = 1) -> None:
        self.bundle, self.size, self.batch_size = bundle, size, batch_size
        self.cache_key = f"{bundle.digest} {size} {batch_size} {compute_source_digest(*_SOURCE_PACKAGES)}"

    def create_module(self, precision: Precision) -> "nn.Module":
        """Return a new module on the CPU, in fp32 or fp16. Its input and outputs have the same types in both."""
        import torch

        from yonod_ros.modeling.fp16 import convert_to_fp16

        module = self._create_float_module().eval().requires_grad_(False)
        is_half = precision is Precision.FP16
        return convert_to_fp16(module, torch.from_numpy(self.reference_inputs[0])) if is_half else module

    def load_graph(self) -> bytes:
        """Return the network in OpenVINO's format. Each input after the first is named for a weight of the bundle."""
        from yonod_ros.inference.graph_export import export_graph

        return export_graph(self.create_module(Precision.FP32), self.reference_inputs[:1])

    @cached_property
    def reference_inputs(self) -> list[np.ndarray]:
        """The inputs on which a compiled model is verified."""
        return self._create_reference_inputs()

    def load_reference_outputs(self) -> list[list[np.ndarray]]:
        """Return PyTorch's sampled outputs for each reference input. A later start need not load the network."""
        names = [[f"{index} {name}" for name in self.output_names] for index in range(len(self.reference_inputs))]

        def compute_outputs() -> bytes:
            import torch

            module, outputs = self.create_module(Precision.FP32), dict[str, np.ndarray]()
            for keys, example in zip(names, self.reference_inputs, strict=True):
                arrays = self.sample_outputs([output.numpy() for output in module(torch.from_numpy(example))])
                outputs |= zip(keys, map(np.ascontiguousarray, arrays), strict=True)
            return safetensors.numpy.save(outputs)

        # Another version of a library may round a pixel of the inputs the other way.
        key = f"{self.cache_key} {compute_sha256(np.array(self.reference_inputs).tobytes())}"
        outputs = safetensors.numpy.load(load_or_build(format_entry_name("reference", key), compute_outputs))
        return [[outputs[name] for name in keys] for keys in names]

    def sample_outputs(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the part of `outputs` that verification compares."""
        return list(outputs)

    def compute_errors(self, actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> dict[str, float]:
        """Return the errors between two sampled outputs, by name. 0 is identical, and 1 is unrelated."""
        return dict(zip(self.output_names, map(compute_relative_error, actual, expected), strict=True))

    @abstractmethod
    def _create_float_module(self) -> "nn.Module": ...

    @abstractmethod
    def _create_reference_inputs(self) -> list[np.ndarray]: ...


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the RMS difference, relative to the standard deviation of `expected`."""
    return float(np.sqrt(np.square(actual - expected).mean()) / max(expected.std(), 0.1))
