"""Monocular depth and gravity prediction, through which color photographs also teach the depth modalities."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from yonod_ros.core.errors import InputError, summarize_error
from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import IMAGENET_MEAN, IMAGENET_STD
from yonod_ros.core.outputs import write_atomically
from yonod_ros.modeling.dense import create_conv_block, create_transformer_backbone
from yonod_ros.modeling.transformer import extract_block_features
from yonod_ros.training.config import Precision
from yonod_ros.training.mixed.array_cache import Arrays, load_cached_arrays
from yonod_ros.training.mixed.canvas import iterate_canvases
from yonod_ros.training.mixed.frames import FrameSource
from yonod_ros.training.mixed.views import scale_optical_axis
from yonod_ros.training.precision import create_autocast, select_dtype

DEPTH_PREDICTOR_FILE = "depth_predictor.safetensors"
CANONICAL_FOCAL = 1.6  # In units of half the input's width. The network predicts depth as if through this lens.
DECODER_WIDTHS = (256, 128, 64, 32)  # At strides 16, 8, 4 and 2.
SKIP_WIDTHS = (16, 32, 32)  # At strides 2, 4 and 8.
DEPTH_RANGE_M = (0.1, 20.0)


class DepthPredictor(nn.Module):
    """A plain ViT, and a decoder that takes its edges from the image."""

    mean: Tensor
    std: Tensor
    level_up: Tensor

    def __init__(self, backbone_name: str, input_size: Size, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone_name, self.input_size = backbone_name, input_size
        self.backbone = create_transformer_backbone(backbone_name, pretrained)
        self.project = create_conv_block(3 * self.backbone.embed_dim, DECODER_WIDTHS[0], kernel=1)
        self.context = create_conv_block(DECODER_WIDTHS[0], DECODER_WIDTHS[0])
        skip_widths = zip((3, *SKIP_WIDTHS), SKIP_WIDTHS, strict=False)
        self.skips = nn.ModuleList(
            create_conv_block(width_in, width_out, stride=2) for width_in, width_out in skip_widths
        )
        self.stages = nn.ModuleList(
            nn.Sequential(create_conv_block(width_in + skip_width, width_out), create_conv_block(width_out, width_out))
            for width_in, width_out, skip_width in zip(
                DECODER_WIDTHS, DECODER_WIDTHS[1:], SKIP_WIDTHS[::-1], strict=False
            )
        )
        # Each stride adds a residual to the upsampled depth of the one before, which keeps planes smooth.
        self.depth_heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in DECODER_WIDTHS)
        self.up_head = nn.Linear(DECODER_WIDTHS[0], 3)
        for parameter in (*self.depth_heads.parameters(), *self.up_head.parameters()):
            nn.init.zeros_(parameter)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)
        self.register_buffer("level_up", torch.tensor(HORIZONTAL_CAMERA_UP), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, 3, H, W) color to log depth (B, H, W) and up (B, 3), for a lens of CANONICAL_FOCAL."""
        skips = [((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)]
        with create_autocast(select_dtype(Precision.AUTO, images.device), images.device):
            tokens = torch.cat(extract_block_features(self.backbone, skips[0]), 1)
        # The decoder stays in float32: the rounding of bfloat16 would be visible in DHS.
        features = self.project(tokens.float().contiguous(memory_format=torch.channels_last))
        features = features + self.context(features)
        up = functional.normalize(self.up_head(features.mean((2, 3))) + self.level_up, dim=1)
        for layer in self.skips:
            skips.append(layer(skips[-1]))
        log_depth = self.depth_heads[0](features) + 1
        for stage, head in zip(self.stages, self.depth_heads[1:], strict=True):
            features = stage(torch.cat([_upsample_maps(features), skips.pop()], 1))
            log_depth = _upsample_maps(log_depth) + head(features)
        return _upsample_maps(log_depth)[:, 0], up


def _upsample_maps(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")


def save_depth_predictor(network: DepthPredictor, directory: Path) -> None:
    metadata = {"backbone": network.backbone_name, "input_size": "{}x{}".format(*network.input_size)}
    state_dict = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with write_atomically(directory / DEPTH_PREDICTOR_FILE) as partial_path:
        partial_path.write_bytes(safetensors.torch.save(state_dict, metadata))


def load_depth_predictor(path: Path) -> DepthPredictor:
    try:
        with safetensors.safe_open(path, "pt") as weights_file:
            metadata = weights_file.metadata() or {}
        width, height = map(int, metadata["input_size"].split("x"))
        network = DepthPredictor(metadata["backbone"], (width, height))
        network.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: not a depth predictor ({summarize_error(error)})") from error
    return network.eval()


def predict_depth(directory: Path, source: FrameSource, device: torch.device) -> dict[str, np.ndarray]:
    """Return `depth` and `up` for each frame of `source` by the predictor in `directory`. They are cached."""
    if not (path := directory / DEPTH_PREDICTOR_FILE).is_file():
        raise InputError(f"depth_predictor: {path} does not exist; `yonod train depth-predictor` writes it")

    def generate_chunks() -> Iterator[Arrays]:
        network = load_depth_predictor(path).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        indices, title = np.arange(len(source)), f"predicting depth for {source.name}"
        for batch in iterate_canvases(source.load_arrays(), indices, network.input_size, device, title):
            with torch.no_grad():
                log_depth, up = network(batch.images)
            factor = batch.focal / CANONICAL_FOCAL
            depth = batch.crop_maps(log_depth[:, None], source.size)[:, 0].exp() * factor[:, None, None]
            yield {
                "depth": depth.clamp(*DEPTH_RANGE_M).half().cpu().numpy(),
                "up": scale_optical_axis(up, factor).cpu().numpy(),
            }

    return load_cached_arrays(
        "depth", f"{path.resolve()} {path.stat().st_mtime_ns} {source.cache_key}", generate_chunks
    )
