"""torchvision's Swin transformer as a backbone."""

from typing import NamedTuple

import safetensors.torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from torchvision.models.swin_transformer import ShiftedWindowAttention, SwinTransformer

from yonod_ros.core.errors import InputError, create_unknown_name_error
from yonod_ros.modeling.mask_rcnn.weight_conversion import convert_hugging_face_backbone


class Variant(NamedTuple):
    depths: list[int]
    imagenet_weights: str


VARIANTS = {
    "swin_t": Variant([2, 2, 6, 2], "microsoft/swin-tiny-patch4-window7-224"),
    "swin_s": Variant([2, 2, 18, 2], "microsoft/swin-small-patch4-window7-224"),
}
SWIN_CHANNELS = [96, 192, 384, 768]
DROP_PATH = 0.2


class Swin(nn.Module):
    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        if name not in VARIANTS:
            raise create_unknown_name_error("mask_rcnn backbone", name, VARIANTS)
        variant = VARIANTS[name]
        swin = SwinTransformer(
            [4, 4], SWIN_CHANNELS[0], variant.depths, [3, 6, 12, 24], [7, 7], stochastic_depth_prob=DROP_PATH
        )
        self.layers = swin.features  # the embedding, then stages with patch merging between them
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for channels in SWIN_CHANNELS)
        for layer in self.modules():
            if isinstance(layer, ShiftedWindowAttention):  # the index follows from the window, so it is not stored
                layer.register_buffer("relative_position_index", layer.relative_position_index, persistent=False)
        if pretrained:
            self.load_state_dict(self.state_dict() | _download_weights(variant.imagenet_weights))

    def forward(self, images: Tensor) -> list[Tensor]:
        """(B, C, H, W) features at strides 4, 8, 16 and 32."""
        features, tokens = [], images
        for stage, norm in enumerate(self.norms):
            tokens = self.layers[2 * stage + 1](self.layers[2 * stage](tokens))
            features.append(norm(tokens).permute(0, 3, 1, 2))
        return features


def _download_weights(repository: str) -> dict[str, Tensor]:
    try:
        return convert_hugging_face_backbone(
            safetensors.torch.load_file(hf_hub_download(repository, "model.safetensors"))
        )
    except OSError as error:
        raise InputError(f"cannot download the backbone {repository}: {error}") from error
