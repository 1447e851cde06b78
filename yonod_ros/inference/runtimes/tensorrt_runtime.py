"""TensorRT 10 and 11, or TensorRT for RTX, which has their interface and can build without a GPU."""

import collections
import functools
import importlib
import importlib.util
import logging
import platform
from typing import Any

import numpy as np
import torch
from torch import Tensor

from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.inference.export_target import INPUT_NAME, ExportTarget
from yonod_ros.inference.onnx_export import export_onnx_bytes
from yonod_ros.inference.runtimes.base import NO_CUDA_MESSAGE, Precision, Runner, RuntimeUnavailableError
from yonod_ros.inference.runtimes.compiled import CompiledRuntime
from yonod_ros.inference.runtimes.cuda_graphs import CudaGraphEncoder
from yonod_ros.inference.torch_calls import upload_to_device

logger = logging.getLogger(__name__)

PACKAGES = ("tensorrt", "tensorrt_rtx")
MIN_VERSION = 10


class TensorRtRuntime(CompiledRuntime):
    name = "tensorrt"
    device = "cuda"

    def __init__(self, precision: Precision, thread_count: int, trusts_bundles: bool = False) -> None:
        super().__init__(precision, thread_count, trusts_bundles)
        if (package := next(filter(importlib.util.find_spec, PACKAGES), None)) is None:
            raise RuntimeUnavailableError("TensorRT is not installed: pip install tensorrt, or use JetPack's")
        self._is_portable = package == "tensorrt_rtx"  # its engines are finished on the GPU that loads them
        if not (self.can_run or self._is_portable):
            raise RuntimeUnavailableError(NO_CUDA_MESSAGE)
        self._trt = importlib.import_module(package)
        if not self._is_portable and int(self._trt.__version__.partition(".")[0]) < MIN_VERSION:
            raise RuntimeUnavailableError(f"TensorRT {self._trt.__version__} is older than {MIN_VERSION}")

    @property
    def can_run(self) -> bool:
        return torch.cuda.is_available()

    @property
    def platform_key(self) -> str:
        gpu = "" if self._is_portable else f"{torch.cuda.get_device_name()} {torch.cuda.get_device_capability()}"
        return f"{self._trt.__name__} {self._trt.__version__} {platform.machine()} {gpu}"

    def create_encoder(self, recipe: EncodingConfig, input_size: Size) -> Encoder:
        return CudaGraphEncoder(recipe, input_size)

    def upload_array(self, array: np.ndarray) -> Tensor:
        return upload_to_device(array, self.device)

    def build_model(self, target: ExportTarget) -> bytes:
        trt, log = self._trt, _get_trt_logger(self._trt)
        logger.info("building a TensorRT engine for %s, which can take minutes; it is then cached", target.bundle.name)
        onnx = export_onnx_bytes(target, self.precision)
        builder = trt.Builder(log)
        # Types come from the graph, so what is float32 there stays float32. Version 11 knows no other way.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, log)
        if not parser.parse(onnx):
            parser_errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise RuntimeError(f"it cannot read the graph: {parser_errors}")
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and no more exact than float16
        if (engine := builder.build_serialized_network(network, config)) is None:
            raise RuntimeError(f"it cannot build an engine: {log.pop_errors()}")
        return bytes(engine)

    def load_model(self, model_bytes: bytes, target: ExportTarget) -> Runner:
        return _EngineRunner(self._trt, model_bytes, target)


class _EngineRunner:
    """An engine, with one buffer for each named tensor. Each call overwrites the outputs of the one before."""

    def __init__(self, trt: Any, model_bytes: bytes, target: ExportTarget) -> None:
        self._log = _get_trt_logger(trt)
        self._stream = torch.cuda.Stream()  # on the default stream TensorRT adds waits of its own
        runtime = trt.Runtime(self._log)
        if (engine := runtime.deserialize_cuda_engine(model_bytes)) is None:
            raise RuntimeError(f"it cannot load the engine: {self._log.pop_errors()}")
        if (context := engine.create_execution_context()) is None:
            raise RuntimeError(f"it cannot make a context: {self._log.pop_errors()}")
        types = {trt.DataType.UINT8: torch.uint8, trt.DataType.FLOAT: torch.float32}
        buffers = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape, dtype = tuple(engine.get_tensor_shape(name)), types[engine.get_tensor_dtype(name)]
            buffers[name] = torch.empty(shape, dtype=dtype, device="cuda")
            if not context.set_tensor_address(name, buffers[name].data_ptr()):
                raise RuntimeError(f"it refuses the buffer for '{name}': {self._log.pop_errors()}")
        self._input, self._outputs = buffers[INPUT_NAME], [buffers[name] for name in target.output_names]
        self._context, self._engine, self._runtime = context, engine, runtime  # each needs the next to outlive it

    @torch.inference_mode()
    def __call__(self, image: Tensor) -> list[Tensor]:
        caller_stream = torch.cuda.current_stream()
        self._input.copy_(image)
        self._stream.wait_stream(caller_stream)
        if not self._context.execute_async_v3(self._stream.cuda_stream):
            raise RuntimeError(f"TensorRT cannot run the engine: {self._log.pop_errors()}")
        caller_stream.wait_stream(self._stream)
        return self._outputs


@functools.cache
def _get_trt_logger(trt: Any) -> Any:
    """A single instance: TensorRT keeps its first logger. Its calls fail with None, and log the cause here."""

    class ErrorLog(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._errors: collections.deque[str] = collections.deque(maxlen=2)

        def pop_errors(self) -> str:
            text = "; ".join(reversed(self._errors)) or "no reason was given"
            self._errors.clear()
            return text

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.Severity.ERROR, trt.ILogger.Severity.INTERNAL_ERROR):
                self._errors.append(message)

    return ErrorLog()
