"""The targets and the feature distillation loss of a `MixedBatch`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from yonod_ros.training.auxiliary_heads import compute_masked_mse, create_projection_head
from yonod_ros.training.dense_loss import DenseTargets
from yonod_ros.training.mixed.augmentation import MixedBatch
from yonod_ros.training.mixed.teacher import FEATURE_COUNT

FEATURE_LOSS_WEIGHT = 0.7  # At each of two depths.


def build_targets(batch: MixedBatch) -> DenseTargets:
    confidence, class_indices = batch.class_scores.max(-1)
    valid_mask = confidence > 0
    padding_box = (torch.arange(4, device=valid_mask.device) // 2).float()
    boxes = torch.where(valid_mask[..., None], batch.boxes, padding_box)
    return DenseTargets(boxes, class_indices, valid_mask, batch.class_scores, batch.is_known.flatten(2).mT)


class FeatureDistillation(nn.Module):
    """Regresses the teacher's features of the color image from the student's features of any modality."""

    def __init__(self, feature_channels: Sequence[int]) -> None:
        super().__init__()
        self.to_teacher = nn.ModuleList(
            create_projection_head(channels, FEATURE_COUNT) for channels in feature_channels
        )

    def forward(self, features: Sequence[Tensor], batch: MixedBatch) -> dict[str, Tensor]:
        mask = batch.feature_mask.float()
        pairs = zip(self.to_teacher, features, strict=True)
        errors = [compute_masked_mse(head(maps).float(), batch.features * mask, mask) for head, maps in pairs]
        return {"teacher": FEATURE_LOSS_WEIGHT * torch.stack(errors).sum()}
