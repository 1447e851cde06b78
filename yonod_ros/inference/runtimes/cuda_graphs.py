"""Replays a fixed sequence of kernels with one launch. A small network otherwise waits on Python, not on the GPU."""

import functools
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.encoder import Encoder, convert_to_array
from yonod_ros.inference.reference_frame import load_reference_frame
from yonod_ros.inference.torch_calls import upload_to_device
from yonod_ros.inference.verification import OutputMismatchError

WARM_UP_RUN_COUNT = 3  # cuDNN and cuBLAS choose kernels and allocate on their first runs, which cannot be captured
GRAPH_CACHE_SIZE = 8
MAX_MEAN_PIXEL_ERROR = 1.0

_CAPTURE_LOCK = threading.Lock()


class CudaGraph[T]:
    """`function` must not touch the host. Each call overwrites the outputs of the one before."""

    @torch.inference_mode()
    def __init__(self, function: Callable[..., T], *examples: Tensor) -> None:
        self._function = function  # the graph reads its weights, but does not keep them alive
        self._inputs = [example.to("cuda", copy=True) for example in examples]
        self._graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with _CAPTURE_LOCK, torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUN_COUNT):
                function(*self._inputs)
            gc.collect()  # an old graph that ended during the capture would spoil it
            # Other threads may go on using CUDA.
            with (
                _isolate_cublas_workspace(),
                torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"),
            ):
                self._outputs = function(*self._inputs)
        torch.cuda.current_stream().wait_stream(stream)

    @torch.inference_mode()
    def __call__(self, *inputs: Tensor) -> T:
        for buffer, value in zip(self._inputs, inputs, strict=True):
            buffer.copy_(value, non_blocking=True)
        self._graph.replay()
        return self._outputs


@contextmanager
def _isolate_cublas_workspace() -> Iterator[None]:
    """Graphs otherwise share one, which ends with the first of them. torch.compile does the same."""
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


class TensorEncoder(Encoder):
    """Encodes in torch, on `device`."""

    def __init__(self, recipe: EncodingConfig, input_size: Size, device: str = "cuda") -> None:
        super().__init__(recipe, input_size)
        self._device = device

    def _upload_array(self, array: np.ndarray) -> Tensor:
        return upload_to_device(array, self._device)[None]


class CudaGraphEncoder(TensorEncoder):
    """DHS is some 150 small kernels. They are captured once for each shape of input."""

    def __init__(self, recipe: EncodingConfig, input_size: Size) -> None:
        super().__init__(recipe, input_size)
        self._graphs: dict[tuple[object, ...], CudaGraph[Tensor]] = {}
        self._eager_encoder = Encoder(recipe, input_size)  # what the graphs hold on to; holding self would be a cycle
        actual, expected = (
            convert_to_array(encoder.encode_frame(load_reference_frame(), Modality.CPPM)[0])
            for encoder in (self, self._eager_encoder)
        )
        if (difference := float(np.abs(actual.astype(float) - expected).mean())) > MAX_MEAN_PIXEL_ERROR:
            raise OutputMismatchError(f"its encoded image differs from the CPU's by {difference:.1f} levels")

    def encode_depth(self, size: Size, depth: Tensor, ray_x: Tensor, ray_y: Tensor, up: Tensor) -> Tensor:
        key, inputs = (size, depth.shape, ray_x.shape, ray_y.shape), (depth, ray_x, ray_y, up)
        if key not in self._graphs:
            if len(self._graphs) >= GRAPH_CACHE_SIZE:  # photographs of many sizes, not a camera
                return self._eager_encoder.encode_depth(size, *inputs)
            self._graphs[key] = CudaGraph(functools.partial(self._eager_encoder.encode_depth, size), *inputs)
        return self._graphs[key](*inputs)
