"""The real-time network: a timm backbone and a dense head on one grid."""

import logging
import math
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from yonod_ros.core.errors import InputError, find_closest_name
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import IMAGENET_MEAN, IMAGENET_STD, Architecture
from yonod_ros.modeling.transformer import (
    POSITION_GRID_PX,
    TRANSFORMER_PREFIXES,
    adapt_embedding_to_chessboard,
    extract_block_features,
    fix_position_grid,
)

STRIDE = 16
PYRAMID_STRIDES = [8, STRIDE, 32]
DETAIL_CHANNELS = 64
PARTNER_WEIGHT = 0.35
SCORE_EPSILON = 1e-6
INITIAL_SCORE = 0.01
INITIAL_BOX_PX = 4 * STRIDE


def create_conv_block(channels_in: int, channels_out: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


class Neck(nn.Module):
    """Merges features from three depths of the backbone, and a summary of the whole scene, at stride 16."""

    def __init__(self, channels: list[int], coarse_stride: int, width: int) -> None:
        super().__init__()
        self._coarse_scale = coarse_stride / STRIDE
        self.fine = create_conv_block(channels[0], width, stride=2)
        self.middle = create_conv_block(channels[1], width, kernel=1)
        self.coarse = create_conv_block(channels[2], width, kernel=1)
        # Global context, which separates a kitchen cabinet from a dresser.
        self.scene = nn.Conv2d(channels[2], width, 1)
        self.context = nn.Sequential(create_conv_block(width, width), create_conv_block(width, width))
        self.merge = create_conv_block(width, width)

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        context = self.coarse(coarse) + self.scene(coarse.mean((2, 3), keepdim=True))
        context = functional.interpolate(
            context + self.context(context), scale_factor=self._coarse_scale, mode="bilinear"
        )
        merged = self.fine(fine) + self.middle(middle) + context
        return merged + self.merge(merged)


class Features(NamedTuple):
    coarse: Tensor  # the backbone's last
    merged: Tensor  # the neck's


class DenseDetector(nn.Module):
    """Each cell of the grid predicts one box, with a score for every class.

    `partner` is an optional second ensemble member. Each member is trained on its own loss, so that a transformer and a
    convolutional network make different errors, and their mean is better than either.
    """

    # Each layer's name, and the number of its output classes that precede the labels.
    CLASS_LAYERS = (("classify.1", 0), ("partner.classify.1", 0))
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, class_count: int, pretrained: bool = False) -> None:
        super().__init__()
        name, width = architecture.backbone, architecture.width
        self.detail = None
        if name.startswith(TRANSFORMER_PREFIXES):
            self.backbone = create_transformer_backbone(name, pretrained)
            self.detail = _create_detail_branch()
            channels = [DETAIL_CHANNELS, 2 * self.backbone.embed_dim, self.backbone.embed_dim]
        else:
            self.backbone = _create_pyramid_backbone(name, pretrained)
            channels = self.backbone.feature_info.channels()
        self.neck = Neck(channels, STRIDE if self.detail else PYRAMID_STRIDES[-1], width)
        self.feature_channels = (channels[-1], width)
        logits = nn.Conv2d(width, class_count, 1)
        offsets = nn.Conv2d(width, 4, 1)
        for layer, bias in ((logits, math.log(INITIAL_SCORE)), (offsets, 0.0)):
            nn.init.normal_(layer.weight, std=0.01)
            layer.bias = nn.Parameter(torch.full((layer.out_channels,), bias))
        self.classify = nn.Sequential(create_conv_block(width, width), logits)
        self.locate = nn.Sequential(create_conv_block(width, width), offsets)
        self.partner = None
        if architecture.partner:
            partner = Architecture(architecture.partner, architecture.partner_width)
            self.partner = DenseDetector(partner, class_count, pretrained)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map `images` (B, 3, H, W) uint8 to logits (B, cells, classes) and boxes (B, cells, 4) as x1, y1, x2, y2."""
        outputs = self.predict_boxes(self.extract_features(images).merged, images)
        return outputs if self.partner is None else average_ensemble_outputs(outputs, self.partner(images))

    def get_ensemble_members(self) -> list["DenseDetector"]:
        return [self] if self.partner is None else [self, self.partner]

    def fix_input_size(self, size: Size) -> None:
        """Prepare the network for compilation. It then runs at `size` only."""
        for member in self.get_ensemble_members():
            if member.has_transformer:
                fix_position_grid(member.backbone, size)

    @property
    def has_transformer(self) -> bool:
        return self.detail is not None

    def extract_features(self, images: Tensor) -> Features:
        images = ((images.float() - self.mean) / self.std).to(self.neck.scene.weight.dtype)
        if self.detail:
            fine, (middle, coarse) = self.detail(images), extract_block_features(self.backbone, images)
        else:
            fine, middle, coarse = self.backbone(images)
        return Features(coarse, self.neck(fine, middle, coarse))

    def predict_boxes(self, merged: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = (head(merged).flatten(2).transpose(1, 2).float() for head in (self.classify, self.locate))
        sizes = offsets[..., 2:].clamp(max=4).exp() * INITIAL_BOX_PX
        # The center offset is in units of the box size, so that large and small boxes train at the same rate.
        centers = compute_cell_centers(images) + offsets[..., :2] * sizes * 0.25
        return logits, torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


class ChannelsLastInput(nn.Module):
    """`network` for images of (B, H, W, 3) uint8, as the encoder returns them."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network  # this name is the prefix of every key in int8.json

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(image.float().permute(0, 3, 1, 2))  # TensorRT can cast uint8, but not transpose it


def average_ensemble_outputs(
    outputs: tuple[Tensor, Tensor], partner_outputs: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """Average two members' logits and boxes.

    Each box is weighted by its best score, since a low-score box is arbitrary.
    """
    scores, partner_scores = outputs[0].sigmoid() * (1 - PARTNER_WEIGHT), partner_outputs[0].sigmoid() * PARTNER_WEIGHT
    box_weight, partner_box_weight = (part.amax(-1, keepdim=True) + SCORE_EPSILON for part in (scores, partner_scores))
    mean = (scores + partner_scores).clamp(SCORE_EPSILON, 1 - SCORE_EPSILON)
    return (mean / (1 - mean)).log(), (outputs[1] * box_weight + partner_outputs[1] * partner_box_weight) / (
        box_weight + partner_box_weight
    )


def create_backbone(name: str, pretrained: bool, **options: Any) -> Any:
    """Return the timm model `name`, created with `options`, or raise an `InputError`."""
    # timm would download a name such as "hf-hub:..."; a bundle must not make it do that.
    if ":" in name or not timm.is_model(name):
        closest_name = find_closest_name(name, timm.list_models())
        raise InputError(
            f"timm has no backbone named '{name}'" + (f"; did you mean '{closest_name}'?" if closest_name else "")
        )
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier's weights go unused
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (RuntimeError, OSError, IndexError, AssertionError, TypeError) as error:
        raise InputError(f"timm cannot make the backbone '{name}': {error}") from error


def _create_pyramid_backbone(name: str, pretrained: bool) -> Any:
    backbone = create_backbone(name, pretrained, features_only=True, out_indices=(-3, -2, -1))
    if backbone.feature_info.reduction() != PYRAMID_STRIDES:
        raise InputError(f"the backbone '{name}' is no plain ViT, and does not give features at strides 8, 16 and 32")
    return backbone


def create_transformer_backbone(name: str, pretrained: bool) -> Any:
    grid = {"patch_size": STRIDE, "img_size": POSITION_GRID_PX, "dynamic_img_size": True}
    backbone = create_backbone(name, pretrained, num_classes=0, global_pool="", fc_norm=False, **grid)
    if pretrained:
        adapt_embedding_to_chessboard(backbone.patch_embed.proj.weight)
    return backbone


def _create_detail_branch() -> nn.Sequential:
    """A stride-8 branch beside a transformer, for the edges that its patches blur and for the depth in CPPM."""
    half = DETAIL_CHANNELS // 2
    return nn.Sequential(
        create_conv_block(3, half, 5, 4),
        create_conv_block(half, 2 * half, stride=2),
        create_conv_block(2 * half, DETAIL_CHANNELS),
    )


def compute_cell_centers(images: Tensor) -> Tensor:
    """Return the (cells, 2) x and y, in pixels and row by row, of the grid over `images` (B, 3, H, W)."""
    rows, columns = (torch.arange(STRIDE / 2, length, STRIDE, device=images.device) for length in images.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 2)
