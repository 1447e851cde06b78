"""Converts other projects' state dicts to this network's names and layouts."""

import re
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from yonod_ros.core.errors import InputError

type RenameRules = tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...]

# Into the names of Swin's authors, which their own fork of mmdetection also has.
_SWIN_FROM_MMDET: RenameRules = (
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"\.stages\.", ".layers."),
    (r"w_msa\.", ""),
    (r"ffn\.layers\.0\.0", "mlp.fc1"),
    (r"ffn\.layers\.1", "mlp.fc2"),
)
_SWIN_FROM_HUGGING_FACE: RenameRules = (
    (r"^swin\.embeddings\.patch_embeddings\.projection", "backbone.patch_embed.proj"),
    (r"^swin\.embeddings", "backbone.patch_embed"),
    (r"^swin\.layernorm", "backbone.norm3"),
    (r"^swin\.encoder", "backbone"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.self", "attn"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
)
_SWIN: RenameRules = (
    (r"^backbone\.patch_embed\.proj", "backbone.layers.0.0"),
    (r"^backbone\.patch_embed\.norm", "backbone.layers.0.2"),
    (r"^backbone\.layers\.(\d)\.blocks", lambda stage: f"backbone.layers.{2 * int(stage[1]) + 1}"),
    (r"^backbone\.layers\.(\d)\.downsample", lambda stage: f"backbone.layers.{2 * int(stage[1]) + 2}"),
    (r"^backbone\.norm(\d)", r"backbone.norms.\1"),
    (r"mlp\.fc1", "mlp.0"),
    (r"mlp\.fc2", "mlp.3"),
)
_HEADS: RenameRules = (
    (r"^neck\.lateral_convs\.(\d)\.conv", r"neck.inner_blocks.\1.0"),
    (r"^neck\.fpn_convs\.(\d)\.conv", r"neck.layer_blocks.\1.0"),
    (r"^rpn_head\.rpn_conv", "proposer.head.conv.0.0"),
    (r"^rpn_head\.rpn_cls", "proposer.head.cls_logits"),
    (r"^rpn_head\.rpn_reg", "proposer.head.bbox_pred"),
    (r"^roi_head\.bbox_head\.shared_fcs\.0", "boxes.box_head.fc6"),
    (r"^roi_head\.bbox_head\.shared_fcs\.1", "boxes.box_head.fc7"),
    (r"^roi_head\.bbox_head\.fc_cls", "boxes.box_predictor.cls_score"),
    (r"^roi_head\.bbox_head\.fc_reg", "boxes.box_predictor.bbox_pred"),
    (r"^roi_head\.mask_head\.convs\.(\d)\.conv", r"masks.head.\1.0"),
    (r"^roi_head\.mask_head\.upsample", "masks.predictor.conv5_mask"),
    (r"^roi_head\.mask_head\.conv_logits", "masks.predictor.mask_fcn_logits"),
)
_DERIVED_BUFFERS = ("relative_position_index", "attn_mask")


def detect_backbone(state: Mapping[str, Tensor]) -> str:
    return "swin_s" if any(".2.blocks.17." in name for name in state) else "swin_t"


def convert_from_mmdet(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if not ("roi_head.bbox_head.fc_cls.weight" in state and any("relative_position_bias" in name for name in state)):
        raise InputError("it is not a Mask R-CNN on Swin; to run another kind of model, name its mmdet_config")
    weights = {}
    for name, value in state.items():
        if ".stages." in name and ".downsample." in name:
            # mmdet gathers the 2x2 neighbors channel by channel and row by row; Swin does it column by column.
            value = value.unflatten(-1, (-1, 2, 2)).transpose(-3, -1).flatten(-3)
        elif ".fc_cls." in name:
            value = value.roll(1, 0)  # the background is last in mmdet and first in torchvision
        elif ".fc_reg." in name:
            value = torch.cat([torch.zeros_like(value[:4]), value])  # torchvision has a box for it too
        weights[name] = value
    return _rename_keys(weights, _SWIN_FROM_MMDET + _SWIN + _HEADS)


def convert_hugging_face_backbone(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    weights = {name: value for name, value in state.items() if name.startswith("swin.")}
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    return _rename_keys(weights, (*_SWIN_FROM_HUGGING_FACE, *_SWIN, (r"^backbone\.", "")))


def _rename_keys(weights: Mapping[str, Tensor], rules: RenameRules) -> dict[str, Tensor]:
    renamed = {}
    for name, value in weights.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        if not name.endswith(_DERIVED_BUFFERS):
            renamed[name] = value
    return renamed
