"""Exports a target as ONNX, with the precision in its tensor types, since TensorRT 11 has no flags for it."""

import logging
import warnings

import torch

from yonod_ros.core.errors import InputError
from yonod_ros.core.extras import require_package
from yonod_ros.inference.export_target import EXPORT_LOCK, INPUT_NAME, ExportTarget
from yonod_ros.inference.runtimes.base import Precision
from yonod_ros.modeling.fp16 import wrap_layer_norms_in_float32

OPSET = 18  # from 17 on, a layer norm is one operator
MAX_FOLDED_ELEMENT_COUNT = 200_000


def export_onnx_bytes(target: ExportTarget, precision: Precision) -> bytes:
    """Return the ONNX model of `target` in `precision`, which is fp32 or fp16."""
    if precision is Precision.INT8:
        raise InputError("ONNX is exported in fp32 or fp16")
    require_package("onnxscript", "export")
    from onnxscript import optimizer

    module = target.create_module(precision)
    if precision is Precision.FP16:
        module = wrap_layer_norms_in_float32(module).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with EXPORT_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of torch's own internals
        program = torch.onnx.export(
            module,
            (torch.from_numpy(target.reference_inputs[0]),),
            input_names=[INPUT_NAME],
            output_names=list(target.output_names),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    # Swin builds its window masks by scattering into zeros, some of it into empty slices, which runtimes refuse.
    optimizer.optimize_ir(
        program.model,
        input_size_limit=MAX_FOLDED_ELEMENT_COUNT,
        should_fold=lambda node: True if node.op_type == "ConstantOfShape" else None,
    )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, which hold file paths
    return model.SerializeToString()
