"""The forward pass of training, from a batch to its losses, for each architecture."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from yonod_ros.core.model_spec import ArchitectureType
from yonod_ros.modeling.dense import DenseDetector, compute_cell_centers
from yonod_ros.training.class_retention import ClassRetention
from yonod_ros.training.data_loader import Batch
from yonod_ros.training.dense_loss import DenseTargets, compute_dense_losses
from yonod_ros.training.distributed import DistributedContext
from yonod_ros.training.mixed.augmentation import MixedBatch
from yonod_ros.training.mixed.losses import build_targets
from yonod_ros.training.precision import create_autocast

if TYPE_CHECKING:
    from yonod_ros.modeling.mask_rcnn.network import MaskRcnn


class DetectionLoss(nn.Module):
    """A module that holds everything that is trained, so that DDP wraps the whole forward pass.

    Args:
        network: The detector.
        auxiliary_heads: One `AuxiliaryHeads` or `FeatureDistillation` for each ensemble member of `network`, or none.
        dtype: The network's autocast dtype.
        context: This process's rank and device.
        retention: Keeps classes of a dense start model that the data does not annotate.
    """

    def __init__(
        self,
        network: nn.Module,
        auxiliary_heads: nn.ModuleList,
        dtype: torch.dtype,
        context: DistributedContext,
        retention: ClassRetention | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.auxiliary_heads = auxiliary_heads
        self._dtype, self._context, self._retention = dtype, context, retention

    def _transfer_images(self, batch: Batch) -> Tensor:
        """Return the images of `batch` as (B, 3, H, W) uint8 on the device."""
        return batch.images.to(self._context.device, non_blocking=True).permute(0, 3, 1, 2)


class DenseLoss(DetectionLoss):
    """The sum of the losses of the ensemble's members, each of which trains independently."""

    network: DenseDetector

    def forward(self, batch: Batch | MixedBatch) -> dict[str, Tensor]:
        """Return the scalar losses of `batch`, by name."""
        auxiliary_targets: Tensor | MixedBatch
        if isinstance(batch, MixedBatch):
            images = batch.images.contiguous(memory_format=torch.channels_last)
            targets, auxiliary_targets = build_targets(batch), batch
        else:
            images = self._transfer_images(batch)
            targets = DenseTargets.from_arrays(batch.boxes, batch.class_indices, images.device)
            auxiliary_targets = torch.from_numpy(np.stack(batch.auxiliary_targets)).to(images.device)
        if self._retention:
            targets = self._retention.mask_retained_classes(targets)
        member_losses = [
            self._compute_member_losses(member_index, images, targets, auxiliary_targets)
            for member_index in range(len(self.network.get_ensemble_members()))
        ]
        return {name: torch.stack([losses[name] for losses in member_losses]).sum() for name in member_losses[0]}

    def _compute_member_losses(
        self, member_index: int, images: Tensor, targets: DenseTargets, auxiliary_targets: Tensor | MixedBatch
    ) -> dict[str, Tensor]:
        context, member = self._context, self.network.get_ensemble_members()[member_index]
        with create_autocast(self._dtype, context.device):
            with context.synchronize_batch_norm():
                features = member.extract_features(images)
                logits, boxes = member.predict_boxes(features.merged, images)
            auxiliary_losses = {}
            if self.auxiliary_heads:
                auxiliary_losses = self.auxiliary_heads[member_index](features, auxiliary_targets)
            if self._retention:
                outputs = (features.merged, logits, boxes)
                auxiliary_losses["retention"] = self._retention.compute_loss(member_index, images, *outputs)
        losses, local_normalizer = compute_dense_losses(logits, boxes, compute_cell_centers(images), targets)
        # Divided by the process count, since DDP averages the gradients.
        normalizer = context.sum_across_ranks(local_normalizer).clamp(min=1) / context.world_size
        return {name: loss / normalizer for name, loss in losses.items()} | auxiliary_losses


class MaskRcnnLoss(DetectionLoss):
    """The losses of the region proposal network and of the box head."""

    network: "MaskRcnn"

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the scalar losses of `batch`, by name."""
        images = self._transfer_images(batch)
        boxes = [torch.from_numpy(array).to(images.device) for array in batch.boxes]
        class_indices = [torch.from_numpy(array).to(images.device) for array in batch.class_indices]
        with create_autocast(self._dtype, images.device):
            return self.network.compute_losses(images, batch.image_sizes, boxes, class_indices)


LOSS_TYPES: dict[ArchitectureType, type[DetectionLoss]] = {
    ArchitectureType.DENSE: DenseLoss,
    ArchitectureType.MASK_RCNN: MaskRcnnLoss,
}
