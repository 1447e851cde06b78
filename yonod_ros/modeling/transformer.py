"""A plain vision transformer as the dense network's backbone."""

from typing import Any

import torch
from timm.layers import DropPath
from torch import Tensor
from torch.nn import functional

from yonod_ros.core.geometry.camera import Size
from yonod_ros.encoding.mixing import chessboard_mask

TRANSFORMER_PREFIXES = ("vit_", "deit")  # of timm's names
POSITION_GRID_PX = (384, 512)  # height and width that positions are stored for; timm resamples them to the input's
FEATURE_BLOCKS = (-7, -4, -1)


def extract_block_features(transformer: Any, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the concatenated features of two middle blocks, and those of the last: (B, channels, rows, columns)."""
    *middle, last = transformer.forward_intermediates(images, FEATURE_BLOCKS, norm=True, intermediates_only=True)
    return torch.cat(middle, 1), last


def set_drop_path(transformer: Any, max_probability: float) -> None:
    """Enable stochastic depth, with a probability that rises from 0 in the first block to `max_probability`."""
    for block, probability in zip(
        transformer.blocks, torch.linspace(0, max_probability, len(transformer.blocks)).tolist(), strict=True
    ):
        block.drop_path1, block.drop_path2 = DropPath(probability), DropPath(probability)


def fix_position_grid(transformer: Any, size: Size) -> None:
    """Resample the position embedding to `size` once. TensorRT has no antialiased resize to do it for each frame."""
    transformer.set_input_size(size[::-1])
    transformer.dynamic_img_size, transformer.patch_embed.flatten = False, True


@torch.no_grad()
def adapt_embedding_to_chessboard(embedding: Tensor) -> None:
    """Modify the pretrained patch `embedding` (features, 3, P, P) to read only the color squares of CPPM.

    Unmodified, it would blend color and DHS into an unfamiliar image. Each other pixel is now taken as the mean of its
    neighbors, so RGB and DHS are embedded as before, and CPPM as its color.
    """
    patch_size = embedding.shape[-1]
    is_color = torch.from_numpy(chessboard_mask(patch_size, patch_size)).float()[None, None]
    cross = torch.tensor([[[[0.0, 1, 0], [1, 0, 1], [0, 1, 0]]]])
    planes = embedding.view(-1, 1, patch_size, patch_size)
    redistributed = planes * (1 - is_color) / functional.conv2d(is_color, cross, padding=1).clamp(min=1)
    planes.add_(functional.conv2d(redistributed, cross, padding=1)).mul_(is_color)
