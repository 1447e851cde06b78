"""PyTorch, on CUDA where there is one."""

import numpy as np
import torch

from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.encoding.arrays import Array
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.runtimes.base import Precision, Runner, Runtime
from yonod_ros.inference.runtimes.cuda_graphs import CudaGraph, CudaGraphEncoder, TensorEncoder
from yonod_ros.inference.torch_calls import enter_inference_mode, upload_to_device
from yonod_ros.inference.verification import verify_runner


class TorchRuntime(Runtime):
    """In fp32 it is the plain network. In fp16 it is a CUDA graph."""

    name = "torch"

    def __init__(self, precision: Precision, thread_count: int) -> None:
        super().__init__(precision, thread_count)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.is_reference = precision is Precision.FP32
        self.supports_batches = self.device == "cuda"

    def create_encoder(self, recipe: EncodingConfig, input_size: Size) -> Encoder:
        if self.device == "cpu":
            return Encoder(recipe, input_size)
        return (TensorEncoder if self.is_reference else CudaGraphEncoder)(recipe, input_size)

    def upload_array(self, array: np.ndarray) -> Array:
        return array if self.device == "cpu" else upload_to_device(array, self.device)

    def compile_target(self, target: ExportTarget) -> Runner:
        module = target.create_module(self.precision).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        example = self.upload_array(target.reference_inputs[0])
        if not self.is_reference:
            return verify_runner(CudaGraph(module, example), target, self)

        def run_inference(image: Array) -> list[Array]:
            with enter_inference_mode(self.thread_count):
                return [output.numpy() if output.is_cpu else output for output in module(torch.as_tensor(image))]

        run_inference(example)  # the first run is much slower
        return run_inference
