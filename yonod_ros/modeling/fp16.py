"""Converts a network to half precision. The networks decode boxes and scores in float32 themselves."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights


def convert_to_fp16(module: nn.Module, example: Tensor) -> nn.Module:
    """Convert `module` in place, without changing the tensors that it was loaded from. `example` is an input."""
    _fold_batch_norms(module, example)
    return module.half()


def wrap_layer_norms_in_float32(module: nn.Module) -> nn.Module:
    """Prepare `module` for export. PyTorch computes a layer norm's variance in float32; an engine may overflow."""
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.LayerNorm):
            _replace_layer(module, name, _Float32Layer(layer))
    return module


class _Float32Layer(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer.float()

    def forward(self, values: Tensor) -> Tensor:
        return self.layer(values.float()).to(values.dtype)


def _fold_batch_norms(module: nn.Module, example: Tensor) -> None:
    """Fold them into the preceding convolutions in float32, because a variance can exceed float16's range."""
    norms = {layer: name for name, layer in module.named_modules() if isinstance(layer, nn.BatchNorm2d)}
    if not norms:
        return
    producers: dict[Tensor, nn.Conv2d] = {}
    pairs: dict[nn.BatchNorm2d, nn.Conv2d] = {}

    def record_layer(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            producers[output] = layer
        elif isinstance(layer, nn.BatchNorm2d) and inputs[0] in producers:
            pairs[layer] = producers[inputs[0]]

    hooks = [layer.register_forward_hook(record_layer) for layer in module.modules()]
    with torch.no_grad():
        module(example)
    for hook in hooks:
        hook.remove()
    for norm, conv in pairs.items():
        assert norm.running_mean is not None and norm.running_var is not None
        statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
        conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
        _replace_layer(module, norms[norm], getattr(norm, "act", nn.Identity()))  # timm's norms hold their activation


def _replace_layer(module: nn.Module, name: str, layer: nn.Module) -> None:
    parent, _, child = name.rpartition(".")
    setattr(module.get_submodule(parent), child, layer)
