"""OpenVINO, on the CPU."""

import contextlib
import platform

import numpy as np

from yonod_ros.core.cache import format_entry_name, get_cache_directory, read_entry, store_entry
from yonod_ros.core.files import compute_sha256
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.runtimes.base import Precision, Runner
from yonod_ros.inference.runtimes.compiled import CompiledRuntime
from yonod_ros.inference.runtimes.openvino_graphs import (
    bind_weights,
    deserialize_graph,
    get_openvino_core,
    openvino,
    serialize_graph,
)

OPENVINO_PLATFORM = f"{openvino.get_version()} {platform.machine()}"


class OpenVinoRuntime(CompiledRuntime):
    name = "openvino"

    @property
    def platform_key(self) -> str:
        return OPENVINO_PLATFORM

    def build_model(self, target: ExportTarget) -> bytes:
        bundle, shapes = target.bundle, [target.reference_inputs[0].shape]
        ranges = bundle.int8_ranges if self.precision is Precision.INT8 else {}
        return serialize_graph(bind_weights(deserialize_graph(target.load_graph()), bundle.state_dict, shapes, ranges))

    def load_model(self, model_bytes: bytes, target: ExportTarget) -> Runner:
        request = _compile_or_import(
            model_bytes, self.thread_count, self.precision is Precision.INT8
        ).create_infer_request()
        # The graph's shapes are fixed, so these stay the request's buffers.
        input_buffer = request.get_input_tensor().data
        outputs = [tensor.data for tensor in request.output_tensors]

        def run_inference(image: np.ndarray) -> list[np.ndarray]:
            input_buffer[...] = image
            request.infer(share_outputs=True)
            return outputs

        return run_inference


def compile_graph(model: openvino.Model, thread_count: int, allow_bfloat16: bool = False) -> openvino.CompiledModel:
    """Compile `model`. With `allow_bfloat16`, float layers use bfloat16 if the CPU supports it.

    That moves boxes by a few pixels, as int8 does.
    """
    return get_openvino_core().compile_model(model, "CPU", _create_options(thread_count, allow_bfloat16))


def _compile_or_import(model_bytes: bytes, thread_count: int, allow_bfloat16: bool) -> openvino.CompiledModel:
    """As `compile_graph`, with the result cached for this CPU, since importing it takes a fraction of the time."""
    core, options = get_openvino_core(), _create_options(thread_count, allow_bfloat16)
    device = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    name = format_entry_name("openvino-cpu", f"{compute_sha256(model_bytes)} {OPENVINO_PLATFORM} {device} {options}")
    if (blob := read_entry(get_cache_directory() / name)) is not None:
        with contextlib.suppress(RuntimeError):
            return core.import_model(blob, "CPU", options)
    compiled = compile_graph(deserialize_graph(model_bytes), thread_count, allow_bfloat16)
    store_entry(name, compiled.export_model().getvalue())
    return compiled


def _create_options(thread_count: int, allow_bfloat16: bool) -> dict[str, object]:
    has_bfloat16 = get_openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if allow_bfloat16 and has_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": thread_count,
        "ENABLE_CPU_PINNING": False,  # the cores are shared with the rest of the robot
    }
