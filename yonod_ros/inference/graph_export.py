"""Converts a torch module to OpenVINO's format."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from yonod_ros.inference.export_target import EXPORT_LOCK
from yonod_ros.inference.runtimes.openvino_graphs import WEIGHT_PREFIX, openvino, serialize_graph


class _WeightsAsInputs(nn.Module):
    def __init__(self, module: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self._call_module = lambda inputs, weights: torch.func.functional_call(
            module, dict(zip(names, weights, strict=True)), inputs
        )

    def forward(self, inputs: tuple[Tensor, ...], weights: list[Tensor]) -> tuple[Tensor, ...]:
        return self._call_module(inputs, weights)


def export_graph(
    module: nn.Module,
    examples: Sequence[np.ndarray],
    weight_prefix: str | None = None,
    dynamic_axes: Sequence[int] = (),
) -> bytes:
    """Return `module` in OpenVINO's format, for inputs like `examples`.

    Args:
        weight_prefix: If it is not None, the graph takes the weights as further inputs, for `bind_weights`. They are
            named as in the state dict of `module`, without this prefix.
        dynamic_axes: Those of each input whose length may differ from the example's.
    """
    weights = {} if weight_prefix is None else module.state_dict()
    weights = {name: value.clone() for name, value in weights.items() if value.is_floating_point()}
    inputs = tuple(map(torch.from_numpy, examples))
    shapes = (dict.fromkeys(dynamic_axes, torch.export.Dim.AUTO) or None,) * len(inputs), [None] * len(weights)
    with EXPORT_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of torch's own internals
        program = torch.export.export(
            _WeightsAsInputs(module, list(weights)), (inputs, list(weights.values())), dynamic_shapes=shapes
        )
        model = openvino.convert_model(program)
    for port, name in zip(model.inputs[len(inputs) :], weights, strict=True):
        port.get_tensor().set_names({WEIGHT_PREFIX + name.removeprefix(weight_prefix or "")})
    # The converter gives antialiased bicubic interpolation the coefficient of the plain one.
    return re.sub(rb'(mode="bicubic_pillow"[^>]*cube_coeff=)"-0.75"', rb'\1"-0.5"', serialize_graph(model))
