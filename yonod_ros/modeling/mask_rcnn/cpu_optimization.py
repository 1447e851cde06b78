"""Replaces layers for faster inference on a CPU. The outputs are the same, but the network can no longer be trained."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import MLP, roi_align

from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.modeling.mask_rcnn.mmdet_layers import AlignedPool

TOKEN_CHUNK_SIZE = 2048


def optimize_for_cpu(network: nn.Module) -> None:
    enable_memory_reuse(include_large_blocks=True)  # page faults are otherwise a tenth of a frame
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, AlignedPool):
                layer.align = _align_in_threads
            elif isinstance(layer, MLP):
                setattr(parent, name, _ChunkedMlp(layer))
            elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1):
                setattr(parent, name, _PointwiseConv(layer))
            elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3) and torch.backends.nnpack.is_available():
                setattr(parent, name, _WinogradConv(layer))


class _LayerWrapper(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer: Any = layer


class _ChunkedMlp(_LayerWrapper):
    """So that the wide hidden layer stays in the cache."""

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([self.layer(chunk) for chunk in tokens.flatten(0, -2).split(TOKEN_CHUNK_SIZE)]).view_as(tokens)


class _WinogradConv(_LayerWrapper):
    """A fifth of the multiplications, for half of the network's work. PyTorch chooses it only for large batches."""

    def forward(self, planes: Tensor) -> Tensor:
        if not len(planes):
            return self.layer(planes)
        return torch._nnpack_spatial_convolution(planes.contiguous(), self.layer.weight, self.layer.bias, [1, 1])


class _PointwiseConv(_LayerWrapper):
    """As a matrix product, which reads either layout in place, and writes the one that Winograd and RoIAlign need."""

    def forward(self, planes: Tensor) -> Tensor:
        weights = self.layer.weight.flatten(1).expand(len(planes), -1, -1)
        return torch.baddbmm(self.layer.bias[:, None], weights, planes.flatten(2)).unflatten(2, planes.shape[2:])


def _align_in_threads(plane: Tensor, rois: Tensor, *arguments: Any, **options: Any) -> Tensor:
    """torchvision's kernel uses one core."""
    parts = rois.tensor_split(torch.get_num_threads())
    plane = plane.contiguous()
    with ThreadPoolExecutor(len(parts)) as pool:
        return torch.cat(list(pool.map(lambda part: roi_align(plane, part, *arguments, **options), parts)))
