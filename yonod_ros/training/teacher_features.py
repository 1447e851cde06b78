"""Targets for feature distillation: a pretrained transformer's features of each color image, computed once."""

import io
import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from yonod_ros.core.cache import format_entry_name, load_or_build
from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.image_files import read_rgb
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.modeling.dense import create_backbone
from yonod_ros.modeling.transformer import TRANSFORMER_PREFIXES
from yonod_ros.training.config import Precision
from yonod_ros.training.precision import avoid_slow_cpu_kernels, create_autocast, select_dtype

GRID_WIDTH, GRID_HEIGHT = 32, 24  # in patches
CELL_COUNT = GRID_WIDTH * GRID_HEIGHT
COMPONENT_COUNT = 128  # of the PCA
MAX_PCA_FRAME_COUNT = 100


def compute_feature_indices(frame_index: int, size: Size) -> np.ndarray:
    """Return (H, W) int32: the row of `load_teacher_features` for each pixel of frame `frame_index`, of `size`."""
    row_indices = np.arange(CELL_COUNT, dtype=np.int32) + (1 + frame_index * CELL_COUNT)
    return cv2.resize(row_indices.reshape(GRID_HEIGHT, GRID_WIDTH), size, interpolation=cv2.INTER_NEAREST)


def load_teacher_features(model_name: str, dataset: Dataset, device: torch.device) -> Tensor:
    """Return the features of timm's `model_name` for `dataset`, from the disk cache or computed on `device`.

    Returns:
        (1 + frames * CELL_COUNT, COMPONENT_COUNT) float16 on the CPU, with a mean square of 1. Row 0 is zero, for
        pixels that come from no color image.
    """
    if not model_name.startswith(TRANSFORMER_PREFIXES):
        raise InputError(f"feature_teacher must be one of timm's plain vision transformers, got '{model_name}'")
    if not dataset.list_indices_with(Modality.RGB):
        raise InputError(f"feature_teacher requires color images, and {dataset.name} has none")

    def build_entry() -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, _compute_feature_table(model_name, dataset, device).numpy())
        return buffer.getvalue()

    files = [record.rgb and (str(record.rgb.resolve()), record.rgb.stat().st_mtime_ns) for record in dataset.records]
    entry_name = format_entry_name("features", f"{model_name} {GRID_WIDTH} {GRID_HEIGHT} {COMPONENT_COUNT} {files}")
    return torch.from_numpy(np.load(io.BytesIO(load_or_build(entry_name, build_entry))))


@torch.no_grad()
def _compute_feature_table(model_name: str, dataset: Dataset, device: torch.device) -> Tensor:
    teacher = create_backbone(model_name, pretrained=True, num_classes=0, dynamic_img_size=True).eval()
    dtype = select_dtype(Precision.AUTO, device)
    avoid_slow_cpu_kernels(teacher.to(device), dtype, device)
    patch_size = teacher.patch_embed.patch_size[0]
    input_size = (GRID_WIDTH * patch_size, GRID_HEIGHT * patch_size)
    mean, std = (255 * torch.tensor(teacher.pretrained_cfg[key], device=device) for key in ("mean", "std"))

    def extract_features(index: int) -> Tensor:
        rgb = cv2.resize(read_rgb(dataset.records[index].path), input_size, interpolation=cv2.INTER_AREA)
        images = ((torch.from_numpy(rgb).to(device) - mean) / std).permute(2, 0, 1)[None]
        return teacher.forward_features(images)[0, teacher.num_prefix_tokens :].float()

    indices = dataset.list_indices_with(Modality.RGB)
    pca_indices = indices[:: math.ceil(len(indices) / MAX_PCA_FRAME_COUNT)]
    table = torch.zeros(len(dataset), CELL_COUNT, COMPONENT_COUNT, dtype=torch.float16)
    with create_autocast(dtype, device):
        pca_features = {index: extract_features(index) for index in _show_progress(pca_indices)}
        with torch.autocast(device.type, enabled=False):
            center, basis = fit_pca(torch.cat(list(pca_features.values())))
        for index in _show_progress(indices):
            features = pca_features[index] if index in pca_features else extract_features(index)
            table[index] = (features - center) @ basis
    return torch.cat([table.new_zeros(1, COMPONENT_COUNT), table.flatten(0, 1)])


def _show_progress(indices: Sequence[int]) -> Iterable[int]:
    return tqdm(indices, "teacher", leave=False, unit="frame", disable=None)


def fit_pca(features: Tensor, component_count: int = COMPONENT_COUNT) -> tuple[Tensor, Tensor]:
    """Return the mean of `features` (N, C), and a partly whitened basis (C, component_count).

    Without whitening, the few components that separate wall from floor would outweigh those that separate furniture.
    """
    variances, axes = torch.linalg.eigh(features.T.cov())
    standard_deviations = variances[-component_count:].clamp(min=1e-12).sqrt()
    return features.mean(0), axes[:, -component_count:] / (standard_deviations * standard_deviations.mean()).sqrt()
