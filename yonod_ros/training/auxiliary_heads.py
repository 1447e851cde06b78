"""Auxiliary losses on every cell of a dense network. The boxes of a few hundred frames are too sparse a signal."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from yonod_ros.modeling.dense import Features

TARGET_STRIDE = 8
IGNORE_INDEX = -1  # the class target of a sample without an instance mask
DISTILLATION_WEIGHT = 1.5  # for each of the two feature maps
SEGMENTATION_WEIGHT = 0.5


class AuxiliaryHeads(nn.Module):
    """Linear heads for feature distillation and semantic segmentation. They are trained, but not saved in a bundle.

    Args:
        feature_channels: The channel count of each of the network's `Features`.
        teacher_features: The table from `load_teacher_features`, or None for no distillation.
        class_count: The number of classes to segment, or 0 for no segmentation.
    """

    def __init__(self, feature_channels: tuple[int, ...], teacher_features: Tensor | None, class_count: int) -> None:
        super().__init__()
        self._teacher_features = teacher_features  # not a buffer, which DDP would broadcast at every step
        self.to_teacher = nn.ModuleList()
        if teacher_features is not None:
            component_count = teacher_features.shape[1]
            self.to_teacher.extend(create_projection_head(channels, component_count) for channels in feature_channels)
        self.to_class = create_projection_head(feature_channels[-1], class_count + 1) if class_count else None

    def forward(self, features: Features, targets: Tensor) -> dict[str, Tensor]:
        """Return the mean losses by name, for `targets` (B, 2, H / 8, W / 8) as `TrainingSample` describes them."""
        class_targets, feature_indices = targets.long().unbind(1)
        losses = {}
        if self._teacher_features is not None:
            feature_targets = self._teacher_features[feature_indices].float().permute(0, 3, 1, 2)
            valid_mask = (feature_indices > 0).float()[:, None]
            errors = [
                compute_masked_mse(head(feature_map).float(), feature_targets, valid_mask)
                for head, feature_map in zip(self.to_teacher, features, strict=True)
            ]
            losses["teacher"] = DISTILLATION_WEIGHT * torch.stack(errors).sum()
        if self.to_class:
            logits = self.to_class(features.merged).float()
            logits = functional.interpolate(logits, class_targets.shape[1:], mode="bilinear")
            cell_losses = functional.cross_entropy(logits, class_targets, ignore_index=IGNORE_INDEX, reduction="none")
            losses["outlines"] = SEGMENTATION_WEIGHT * cell_losses.mean()  # the name is a TensorBoard tag
        return losses


def create_projection_head(in_channels: int, out_channels: int) -> nn.Conv2d:
    """It is initialized to zero, so that it sends no random gradients into a pretrained network."""
    layer = nn.Conv2d(in_channels, out_channels, 1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def compute_masked_mse(predictions: Tensor, targets: Tensor, valid_mask: Tensor) -> Tensor:
    """Pool `targets`, which are 0 outside `valid_mask`, to the resolution of `predictions`, and compare the two."""
    kernel_size = valid_mask.shape[-1] // predictions.shape[-1]
    targets, weights = functional.avg_pool2d(targets, kernel_size), functional.avg_pool2d(valid_mask, kernel_size)
    return ((predictions - targets / weights.clamp(min=1e-3)).square() * weights).mean()
