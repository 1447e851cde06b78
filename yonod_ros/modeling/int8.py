"""Selects a network's wide layers for int8. A bundle stores only their input ranges, which suit any runtime."""

import functools
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MIN_WIDTH = 40  # narrow layers gain little time, and lose the most accuracy


def measure_activation_ranges(module: nn.Module, inputs: Iterable[Tensor]) -> dict[str, tuple[float, float]]:
    """Return, for each wide layer of `module`, the mean over `inputs` of its input's minimum and maximum."""
    observed: dict[str, list[tuple[Tensor, ...]]] = defaultdict(list)

    def record_range(name: str, _: nn.Module, values: tuple[Tensor, ...]) -> None:
        if values[0].numel() > values[0].shape[1]:  # a 1x1 feature map costs no time
            observed[name].append(values[0].aminmax())

    for name, layer in module.named_modules():
        if _is_wide(layer):
            layer.register_forward_pre_hook(functools.partial(record_range, name))
    with torch.no_grad():
        for example in inputs:
            module(example)
    means = {
        name: torch.tensor([list(limits) for limits in observations]).mean(0).tolist()
        for name, observations in observed.items()
    }
    return {name: (round(minimum, 5), round(maximum, 5)) for name, (minimum, maximum) in means.items()}


def _is_wide(layer: nn.Module) -> bool:
    """A transformer's matrices are left out: with AVX2 they are no faster in int8."""
    if not isinstance(layer, nn.Conv2d) or layer.groups > 1:
        return False
    return min(layer.in_channels * layer.kernel_size[0], layer.out_channels) >= MIN_WIDTH
