"""The dense network's label assignment and losses. Both are batched, or a GPU would wait for Python."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from yonod_ros.modeling.dense import STRIDE

TOP_K = 13  # an object gets as many cells as the sum of its `TOP_K` highest IoUs
BOX_LOSS_WEIGHT = 2.0
PADDING_BOX = (0, 0, 1, 1)


class DenseTargets(NamedTuple):
    """The ground truth of B images, padded to N objects each."""

    boxes: Tensor  # (B, N, 4) x1, y1, x2, y2 in the network's pixels
    class_indices: Tensor  # (B, N)
    valid_mask: Tensor  # (B, N) bool, false for padding
    class_scores: Tensor | None = None  # (B, N, classes) soft targets, 0 to 1; by default one-hot
    known_mask: Tensor | None = None  # broadcasts to (B, cells, classes): where no object means a negative example

    @classmethod
    def from_arrays(
        cls, boxes: Sequence[np.ndarray], class_indices: Sequence[np.ndarray], device: torch.device
    ) -> Self:
        """Pad each image's `boxes` (n, 4) and `class_indices` (n,), and move them to `device`."""
        object_counts = np.array([len(image_boxes) for image_boxes in boxes])
        valid_mask = np.arange(object_counts.max(initial=1)) < object_counts[:, None]
        padded_boxes = np.full((*valid_mask.shape, 4), PADDING_BOX, np.float32)
        padded_indices = np.zeros(valid_mask.shape, np.int64)
        padded_boxes[valid_mask], padded_indices[valid_mask] = np.concatenate(boxes), np.concatenate(class_indices)
        return cls(*(torch.from_numpy(array).to(device) for array in (padded_boxes, padded_indices, valid_mask)))


def compute_dense_losses(
    logits: Tensor, boxes: Tensor, cell_centers: Tensor, targets: DenseTargets
) -> tuple[dict[str, Tensor], Tensor]:
    """Compute the quality focal loss of the scores, whose target is the box's IoU, and the GIoU loss of the boxes.

    Args:
        logits: (B, cells, classes).
        boxes: (B, cells, 4) x1, y1, x2, y2 in the network's pixels.
        cell_centers: (cells, 2) x, y in the same pixels.
        targets: The ground truth.

    Returns:
        The summed losses by name, and their normalizer: the total IoU of the assigned cells.
    """
    object_indices, ious = assign_cells(logits.detach(), boxes.detach(), cell_centers, targets)
    class_scores = targets.class_scores
    if class_scores is None:
        class_scores = functional.one_hot(targets.class_indices, logits.shape[-1])
    score_targets = class_scores.take_along_dim(object_indices[..., None], 1) * ious[..., None]
    ious = score_targets.amax(-1)  # a box with a soft target counts less
    box_losses = generalized_box_iou_loss(boxes, targets.boxes.take_along_dim(object_indices[..., None], 1)) * ious
    score_losses = compute_quality_focal_loss(logits, score_targets)
    if targets.known_mask is not None:
        score_losses = score_losses * (targets.known_mask | (score_targets > 0))
    return {"scores": score_losses.sum(), "boxes": BOX_LOSS_WEIGHT * box_losses.sum()}, ious.sum()


def assign_cells(logits: Tensor, boxes: Tensor, cell_centers: Tensor, targets: DenseTargets) -> tuple[Tensor, Tensor]:
    """Assign cells to objects by dynamic soft labels, after RTMDet. The arguments are as in `compute_dense_losses`.

    Returns:
        (B, cells) each: the index of a cell's object, and its box's IoU with that object, which is 0 if it has none.
    """
    ious = box_iou(targets.boxes, boxes)  # (B, objects, cells)
    top_left, bottom_right = targets.boxes[:, :, None, :2], targets.boxes[:, :, None, 2:]
    centers, radii = (top_left + bottom_right) / 2, ((bottom_right - top_left) / 2.5).clamp(min=STRIDE)
    squared_distances = ((cell_centers - centers) / radii).square().sum(-1)
    class_logits = logits.mT.take_along_dim(targets.class_indices[..., None], 1)
    costs = compute_quality_focal_loss(class_logits, ious) - 3 * (ious + 1e-7).log() + squared_distances.square()

    top_k = min(TOP_K, len(cell_centers))
    cell_counts = (ious * (squared_distances < 2)).topk(top_k).values.sum(2, keepdim=True).long().clamp(min=1)
    max_costs = costs.topk(top_k, largest=False).values.gather(2, cell_counts - 1)
    excluded_mask = (costs > max_costs) | ~targets.valid_mask[..., None]
    min_costs, object_indices = costs.masked_fill(excluded_mask, torch.inf).min(1)
    return object_indices, ious.gather(1, object_indices[:, None])[:, 0] * min_costs.isfinite()


def compute_quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the elementwise loss of `logits` against `targets`, which are 0 to 1."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return cross_entropy * (logits.sigmoid() - targets).square()
