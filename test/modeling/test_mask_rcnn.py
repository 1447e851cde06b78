"""The layers and the weight conversion of Mask R-CNN."""

import torch

from test_support.mmdet_case import list_layer_shapes
from yonod_ros.modeling.mask_rcnn.mmdet_layers import AnchorMatcher
from yonod_ros.modeling.mask_rcnn.weight_conversion import convert_from_mmdet


def test_anchor_matcher_leaves_tiny_box_unmatched():
    overlaps = torch.tensor([[0.2, 0.1, 0.0, 0.0], [0.0, 0.0, 0.5, 0.4]])
    assert AnchorMatcher(0.7, 0.3)(overlaps).tolist() == [-1, -1, 1, -2]
    assert AnchorMatcher(0.7, 0.3)(overlaps[:1]).tolist() == [-1] * 4


def test_swin_fork_names_convert_to_same_weights():
    mmdet_state = {
        name: torch.randn(shape)
        for name, shape in list_layer_shapes().items()
        if "stages.1.down" in name or "fc_cls" in name
    }
    mmdet_state = {f"{name}.weight": value for name, value in mmdet_state.items()}
    mmdet_state |= {
        f"backbone.stages.0.blocks.1.{name}": torch.randn(3)
        for name in ("attn.w_msa.relative_position_bias_table", "ffn.layers.1.bias")
    }
    fork_state = {}
    for name, value in mmdet_state.items():
        if "downsample" in name:
            value = torch.cat([value[..., corner::4] for corner in (0, 2, 1, 3)], -1)
        fork_state[name.replace("stages", "layers").replace("w_msa.", "").replace("ffn.layers.1", "mlp.fc2")] = value
    torch.testing.assert_close(convert_from_mmdet(fork_state), convert_from_mmdet(mmdet_state))
