"""Merging a teacher's boxes with annotations, and the loss on the result."""

import pytest
import torch

from yonod_ros.training.dense_loss import DenseTargets, compute_dense_losses
from yonod_ros.training.mixed.teacher import merge_teacher_boxes

LEFT, RIGHT, TOP = [-0.9, 0.0, -0.3, 0.8], [0.2, 0.0, 0.8, 0.8], [-0.4, -0.9, 0.4, -0.4]


def merge_boxes(predictions, annotations, is_annotated):
    """Each of `predictions` and `annotations` is a list of (box, one value for each label)."""
    tensors = [torch.tensor([column]) for rows in (predictions, annotations) for column in zip(*rows, strict=True)]
    [boxes], [scores] = merge_teacher_boxes(*tensors, torch.tensor(is_annotated))
    return boxes[scores.any(1)], scores[scores.any(1)]


def test_teacher_adds_one_box_for_each_object_of_an_unannotated_label():
    near_right = [value + 0.05 for value in RIGHT]
    predictions = [(TOP, [0.9, 0.0]), (RIGHT, [0.0, 0.35]), (near_right, [0.0, 0.3]), (LEFT, [0.0, 0.8])]
    boxes, scores = merge_boxes(predictions, [(LEFT, [True, False])], is_annotated=[True, False])
    assert torch.equal(boxes, torch.tensor([LEFT, RIGHT]))
    assert torch.allclose(scores, torch.tensor([[1.0, 0], [0, 0.5]]))


def test_teacher_divides_an_ambiguous_box_among_its_candidates():
    predictions = [(LEFT, [0.2, 0.6, 0.1]), (RIGHT, [0.15, 0.0, 0.0])]
    boxes, scores = merge_boxes(predictions, [(LEFT, [True, True, False])], is_annotated=[False] * 3)
    assert torch.equal(boxes, torch.tensor([LEFT]))
    assert scores[0].tolist() == pytest.approx([0.1, 0.9, 0], abs=1e-4)


def test_unknown_label_has_a_gradient_only_at_its_own_boxes():
    logits = torch.zeros(1, 2, 3, requires_grad=True)
    boxes = torch.tensor([[[0.0, 0, 16, 16], [100, 100, 116, 116]]])
    targets = DenseTargets(
        boxes[:, :1],
        torch.tensor([[1]]),
        torch.tensor([[True]]),
        known_mask=torch.tensor([True, False, False]),
    )
    compute_dense_losses(logits, boxes, boxes[0, :, :2] + 8, targets)[0]["scores"].backward()
    assert logits.grad[0].sign().tolist() == [[1, -1, 0], [1, 0, 0]]
