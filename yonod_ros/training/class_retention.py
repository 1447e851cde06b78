"""Keeps the classes that a fine-tuning dataset does not annotate, by distilling the start model's outputs for them."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from yonod_ros.core.labels import map_class_names
from yonod_ros.modeling.dense import DenseDetector
from yonod_ros.training.dense_loss import DenseTargets

SCORE_LOSS_WEIGHT = 4.0
BOX_LOSS_WEIGHT = 2.0
FEATURE_LOSS_WEIGHT = 10.0
# Factors on the learning rate. A new class is mostly a linear probe: a small dataset cannot anchor the shared layers.
SHARED_LR_FACTOR = 0.05
CLASS_LAYER_LR_FACTOR = 20.0


class ClassRetention:
    """Holds a frozen copy of a dense network. It is no `nn.Module`, so the optimizer and DDP do not see the copy.

    Args:
        network: the network with the start model's weights, on its device.
        is_annotated: for each label, whether the dataset annotates it. The other labels are retained.
    """

    def __init__(self, network: DenseDetector, is_annotated: Sequence[bool]) -> None:
        self.reference_network = copy.deepcopy(network).eval().requires_grad_(False)
        self.is_annotated = torch.tensor(is_annotated, device=next(network.parameters()).device)

    def compute_lr_factors(self, network: nn.Module) -> dict[nn.Parameter, float]:
        """Return a factor on the learning rate of each parameter of `network`."""
        factors = dict.fromkeys(network.parameters(), SHARED_LR_FACTOR)
        return factors | dict.fromkeys(_list_class_parameters(network), CLASS_LAYER_LR_FACTOR)

    @torch.no_grad()
    def restore_retained_classes(self, network: nn.Module) -> None:
        """Undo an optimizer step's change, weight decay included, to the retained rows of the class layers."""
        pairs = zip(_list_class_parameters(network), _list_class_parameters(self.reference_network), strict=True)
        for parameter, reference in pairs:
            parameter.copy_(torch.where(self.is_annotated.view(-1, *[1] * (parameter.ndim - 1)), parameter, reference))

    def mask_retained_classes(self, targets: DenseTargets) -> DenseTargets:
        """Return `targets` without negative examples for the retained classes."""
        known_mask = self.is_annotated if targets.known_mask is None else targets.known_mask & self.is_annotated
        return targets._replace(known_mask=known_mask)

    def compute_loss(self, member_index: int, images: Tensor, merged: Tensor, logits: Tensor, boxes: Tensor) -> Tensor:
        """Return the divergence of an ensemble member's neck features, logits and boxes from the start model's."""
        reference = self.reference_network.get_ensemble_members()[member_index]
        with torch.no_grad():
            reference_merged = reference.extract_features(images).merged
            reference_logits, reference_boxes = reference.predict_boxes(reference_merged, images)
        reference_scores = reference_logits.sigmoid()
        cross_entropy, entropy = (
            functional.binary_cross_entropy_with_logits(values, reference_scores, reduction="none")
            for values in (logits, reference_logits)
        )
        cell_weights = (reference_scores * ~self.is_annotated).amax(-1).square()
        score_loss = ((cross_entropy - entropy) * ~self.is_annotated).sum()
        box_loss = (generalized_box_iou_loss(boxes, reference_boxes) * cell_weights).sum()
        output_loss = (SCORE_LOSS_WEIGHT * score_loss + BOX_LOSS_WEIGHT * box_loss) / (cell_weights.sum() + len(images))
        feature_loss = functional.mse_loss(merged.float(), reference_merged.float()) / reference_merged.float().var()
        return output_loss + FEATURE_LOSS_WEIGHT * feature_loss


def create_class_retention(
    network: nn.Module, labels: Sequence[str], annotated_labels: Sequence[str], device: torch.device
) -> ClassRetention | None:
    """Return the retention of the `labels` of `network` that `annotated_labels` lacks, or None without any."""
    is_annotated = [label in map_class_names(annotated_labels, labels).values() for label in labels]
    if all(is_annotated) or not isinstance(network, DenseDetector):
        return None
    return ClassRetention(network.to(device), is_annotated)


def _list_class_parameters(network: nn.Module) -> list[nn.Parameter]:
    prefixes = tuple(f"{layer_name}." for layer_name, _ in DenseDetector.CLASS_LAYERS)
    return [parameter for name, parameter in network.named_parameters() if name.startswith(prefixes)]


def freeze_batch_statistics(network: nn.Module) -> None:
    """The statistics of a small dataset would shift the features of every retained class."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()
