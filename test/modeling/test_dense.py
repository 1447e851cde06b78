"""The transformer backbone and the ensemble of the dense network."""

import pytest
import torch

from yonod_ros.encoding.mixing import chessboard_mask, mix_images
from yonod_ros.modeling.dense import PARTNER_WEIGHT, average_ensemble_outputs
from yonod_ros.modeling.transformer import adapt_embedding_to_chessboard


def test_adapted_patch_embedding_reads_only_color_of_cppm():
    torch.manual_seed(0)
    before = torch.randn(8, 3, 16, 16)
    adapt_embedding_to_chessboard(after := before.clone())
    rgb, dhs = (torch.nn.functional.interpolate(torch.rand(1, 3, 3, 3), (64, 64), mode="bicubic") for _ in range(2))

    def embed_patches(image, weight):
        return torch.nn.functional.conv2d(image, weight, stride=16)

    assert torch.allclose(
        embed_patches(mix_images(rgb, dhs, torch.from_numpy(chessboard_mask(64, 64))), after), embed_patches(rgb, after)
    )
    assert (embed_patches(rgb, after) - embed_patches(rgb, before)).norm() < 0.01 * embed_patches(rgb, before).norm()


def test_ensemble_averages_scores_and_takes_box_from_confident_member():
    confident = torch.tensor([[0.8, 0.0]]).logit(), torch.tensor([[10.0, 10, 50, 50]])
    unconfident = torch.tensor([[0.0, 0.0]]).logit(), torch.tensor([[0.0, 0, 300, 200]])
    for pair, weight in (((confident, unconfident), 1 - PARTNER_WEIGHT), ((unconfident, confident), PARTNER_WEIGHT)):
        logits, boxes = average_ensemble_outputs(*pair)
        assert logits.sigmoid()[0].tolist() == pytest.approx([0.8 * weight, 0], abs=1e-5)
        assert torch.allclose(boxes, confident[1], atol=0.01)
