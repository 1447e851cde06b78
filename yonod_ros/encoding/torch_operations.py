"""The functions of `opencv_operations` for torch tensors. None of them synchronizes a GPU with the host."""

import torch
from torch import Tensor
from torch.nn import functional

arccos, copysign, sqrt, concatenate = torch.arccos, torch.copysign, torch.sqrt, torch.cat


def compute_valid_mask(depth: Tensor) -> Tensor:
    return depth.sign()


def can_have_holes(depth: Tensor) -> bool:
    return True


def resize_planes(planes: Tensor, height: int, width: int) -> Tensor:
    return functional.interpolate(planes[:, None], (height, width), mode="bilinear")[:, 0]


def compute_block_means(planes: Tensor, block_size: int) -> Tensor:
    return functional.avg_pool2d(planes, block_size, ceil_mode=True)


def apply_box_filter(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(functional.pad(planes, (1, 1, 1, 1)), 3, stride=1)


def merge_channels(*channels: Tensor) -> Tensor:
    return torch.stack(channels, -1).clamp_(0, 1).mul_(255).round_().to(torch.uint8)


def resize_images(images: Tensor, height: int, width: int) -> Tensor:
    return _convert_to_images(
        functional.interpolate(images.permute(0, 3, 1, 2).float(), (height, width), mode="bilinear")
    )


def blur_images(images: Tensor, weight: float) -> Tensor:
    planes = functional.pad(images.permute(0, 3, 1, 2).float(), (1, 1, 1, 1), "replicate")
    planes = (planes[:, :, :-2] + planes[:, :, 2:]) * weight + planes[:, :, 1:-1] * (1 - 2 * weight)
    return _convert_to_images((planes[..., :-2] + planes[..., 2:]) * weight + planes[..., 1:-1] * (1 - 2 * weight))


def pad_images(images: Tensor, bottom: int, right: int, value: int) -> Tensor:
    return functional.pad(images, (0, 0, 0, right, 0, bottom), value=value)


def _convert_to_images(planes: Tensor) -> Tensor:
    return planes.round_().to(torch.uint8).permute(0, 2, 3, 1)
