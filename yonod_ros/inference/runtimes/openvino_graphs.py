"""Edits OpenVINO graphs: it inserts a bundle's weights, fixes the shapes, and marks layers for int8."""

import functools
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from yonod_ros.core.errors import InputError, ModelError
from yonod_ros.inference.bundle import ActivationRanges

# Importing OpenVINO sends a usage event. With this module blocked, it uses a stub of its own that sends nothing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
from openvino import opset13  # noqa: E402

WEIGHT_PREFIX = "weight:"
LAYER_PREFIX = "network."  # of every name in int8.json
MAX_WEIGHT_VALUE = 63  # without VNNI, x86 adds pairs of products in 16 bits, which 127 could overflow
MAX_ACTIVATION_VALUE = 255
_SEPARATOR = b"\0"  # between the graph, which is XML, and its constants


@functools.cache
def get_openvino_core() -> openvino.Core:
    # A single instance. Each core's CPU plugin installs its own signal stack, and when cores end out of order
    # the thread is left with a freed one: the next signal, such as Ctrl-C, is then a segmentation fault.
    return openvino.Core()


def serialize_graph(model: openvino.Model) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        openvino.save_model(model, path := Path(directory, "model.xml"), compress_to_fp16=False)
        return path.read_bytes() + _SEPARATOR + path.with_suffix(".bin").read_bytes()


def deserialize_graph(graph_bytes: bytes) -> openvino.Model:
    xml, _, constants = graph_bytes.partition(_SEPARATOR)
    return get_openvino_core().read_model(xml, constants)


def bind_weights(
    model: openvino.Model,
    weights: Mapping[str, np.ndarray],
    input_shapes: Sequence[Sequence[int]],
    int8_ranges: ActivationRanges,
) -> openvino.Model:
    """Return `model` with `weights` in place of its inputs for them, and with its other inputs at `input_shapes`.

    The convolutions in `int8_ranges` get fake quantization, which OpenVINO compiles to integer arithmetic.
    """
    parameters, remaining_ranges = model.get_parameters(), dict(int8_ranges)
    for parameter in parameters[len(input_shapes) :]:
        if (value := weights.get(name := parameter.output(0).get_any_name().removeprefix(WEIGHT_PREFIX))) is None:
            raise ModelError(f"the weights do not fit the graph (at {name})")
        constant = opset13.constant(value, shared_memory=True)
        limits = remaining_ranges.pop(LAYER_PREFIX + name.removesuffix(".weight"), None)
        for consumer in parameter.output(0).get_target_inputs():
            if limits and (layer := consumer.get_node()).get_type_name() == "Convolution":
                layer.input(0).replace_source_output(_quantize_input(layer.input_value(0), *limits).output(0))
                consumer.replace_source_output(_quantize_weight(constant, value).output(0))
            else:
                consumer.replace_source_output(constant.output(0))
    if remaining_ranges:
        raise InputError(f"the model has no layer '{min(remaining_ranges)}' to run in int8; calibrate it again")
    for parameter, shape in zip(parameters, input_shapes, strict=False):
        parameter.set_partial_shape(openvino.PartialShape(list(shape)))
    bound = openvino.Model(model.get_results(), parameters[: len(input_shapes)])
    bound.validate_nodes_and_infer_types()
    return bound


def _quantize_input(source: openvino.Output, minimum: float, maximum: float) -> openvino.Node:
    scale = (max(maximum, 1e-6) - min(minimum, 0.0)) / MAX_ACTIVATION_VALUE
    zero_point = round(-min(minimum, 0.0) / scale)
    low, high = (np.float32((level - zero_point) * scale) for level in (0, MAX_ACTIVATION_VALUE))
    return opset13.fake_quantize(source, low, high, low, high, MAX_ACTIVATION_VALUE + 1)


def _quantize_weight(constant: openvino.Node, value: np.ndarray) -> openvino.Node:
    high = np.abs(value).max((1, 2, 3), keepdims=True).clip(min=1e-12) * np.float32(127 / MAX_WEIGHT_VALUE)
    return opset13.fake_quantize(constant, -high, high, -high, high, 255)
