"""Matches each ground-truth box to one instance by the Hungarian algorithm, with a class, an L1 and a GIoU loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from yonod_ros.core.geometry.boxes_3d import HIGH, LOW, YAW_OFFSET, encode_box_faces
from yonod_ros.fusion.tokens import Tokens, build_tokens
from yonod_ros.training.fusion.samples import FusionSample

L1_WEIGHT, GIOU_WEIGHT = 1.0, 2.0
MIN_MATCH_GIOU = -0.1  # a box below this belongs to another object
TARGET_IOU_RANGE = (0.1, 0.4)  # over this range, the target score of a matched box rises from 0 to 1
POSITIVE_WEIGHT = 2.0  # a 3D box is right less often than a 2D one; this keeps the detector's threshold a good one
NO_MATCH_COST = 1e3


class FusionBatch(NamedTuple):
    tokens: list[Tensor]  # the parts of `Tokens`
    gt_faces: Tensor  # (B, N, objects, 7), in each instance's axes
    is_of_class: Tensor  # (B, N, objects)


def collate_samples(samples: Sequence[FusionSample], labels: Sequence[str]) -> FusionBatch:
    """Every one of `samples` must have an instance."""
    tokens, gt_faces, is_of_class = [], [], []
    for sample in samples:
        sample_tokens, anchors = build_tokens(sample.views, labels)
        tokens.append(sample_tokens)
        gt_faces.append(encode_box_faces(anchors.boxes[:, None], sample.boxes))
        is_of_class.append(anchors.labels[:, None] == sample.labels)
    return FusionBatch(
        list(map(_pad_and_stack, zip(*tokens, strict=True))), _pad_and_stack(gt_faces), _pad_and_stack(is_of_class)
    )


def compute_fusion_losses(
    logits: Tensor, predicted: Tensor, batch: FusionBatch, is_labeled: Tensor
) -> dict[str, Tensor]:
    """Return the losses of the network's `logits` and `predicted` faces, each a mean over the matches.

    `is_labeled` (classes,) marks the classes that the scenes have ground truth for; the others get no class loss.
    """
    with torch.no_grad():
        _, giou, distance = _compare_faces(predicted[:, :, None], batch.gt_faces)
        costs = L1_WEIGHT * distance - GIOU_WEIGHT * giou - logits.sigmoid()[..., None]
        cost = costs.masked_fill(~(batch.is_of_class & (giou > MIN_MATCH_GIOU)), NO_MATCH_COST).numpy()
    pairs = [
        (sample_index, *pair)
        for sample_index, entry in enumerate(cost)
        for pair in zip(*linear_sum_assignment(entry), strict=True)
    ]
    sample, instance, gt_index = (
        torch.tensor([entry for entry in pairs if cost[entry] < NO_MATCH_COST]).long().view(-1, 3).T
    )

    iou, giou, distance = _compare_faces(predicted[sample, instance], batch.gt_faces[sample, instance, gt_index])
    targets = torch.zeros_like(logits)
    targets[sample, instance] = (
        (iou.detach() - TARGET_IOU_RANGE[0]) / (TARGET_IOU_RANGE[1] - TARGET_IOU_RANGE[0])
    ).clamp(0, 1)
    classes, is_neighbor = (batch.tokens[Tokens._fields.index(name)] for name in ("classes", "is_neighbor"))
    loss_mask = is_neighbor[..., 0] & is_labeled[classes]
    entropy = functional.binary_cross_entropy_with_logits(
        logits[loss_mask], targets[loss_mask], reduction="sum", pos_weight=torch.tensor(POSITIVE_WEIGHT)
    )
    sums = {"class": entropy, "l1": L1_WEIGHT * distance.sum(), "giou": GIOU_WEIGHT * (1 - giou).sum()}
    return {name: value / max(len(sample), 1) for name, value in sums.items()}


def _compare_faces(predicted: Tensor, ground_truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return IoU and GIoU, which ignore the yaw difference, and the L1 distance, which includes it."""
    low = predicted[..., LOW]
    high = predicted[..., HIGH]
    gt_low = ground_truth[..., LOW]
    gt_high = ground_truth[..., HIGH]
    intersection = (high.minimum(gt_high) - low.maximum(gt_low)).clamp(min=0).prod(-1)
    union = (high - low).prod(-1) + (gt_high - gt_low).prod(-1) - intersection
    hull = (high.maximum(gt_high) - low.minimum(gt_low)).prod(-1)
    errors = (predicted - ground_truth).abs()
    return (
        intersection / union,
        intersection / union + union / hull - 1,
        errors[..., :YAW_OFFSET].sum(-1) / 2 + errors[..., YAW_OFFSET],
    )


def _pad_and_stack(arrays: Sequence[np.ndarray]) -> Tensor:
    padded = np.zeros((len(arrays), *np.max([array.shape for array in arrays], 0)), arrays[0].dtype)
    for buffer, array in zip(padded, arrays, strict=True):
        buffer[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(padded)
