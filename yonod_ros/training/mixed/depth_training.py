"""`yonod train depth-predictor`: fits a `DepthPredictor` to RGB-D frames, which need no annotations."""

import time

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.resources import expand_user_path
from yonod_ros.modeling.transformer import TRANSFORMER_PREFIXES
from yonod_ros.training.config import START_IMAGENET, TrainConfig
from yonod_ros.training.mixed.batches import PREFETCH_THREAD_COUNT
from yonod_ros.training.mixed.depth_predictor import (
    CANONICAL_FOCAL,
    DEPTH_PREDICTOR_FILE,
    DepthPredictor,
    save_depth_predictor,
)
from yonod_ros.training.mixed.mixture import DatasetMixture
from yonod_ros.training.mixed.prefetch import map_prefetched
from yonod_ros.training.mixed.sampling import FrameSampler, SampledFrames
from yonod_ros.training.mixed.sensor_noise import add_motion_blur, jitter_color
from yonod_ros.training.mixed.views import scale_optical_axis, warp_images
from yonod_ros.training.optimizer import LearningRateSchedule, create_optimizer, set_learning_rates
from yonod_ros.training.training_step import DivergenceError

ZOOM_RANGE = (0.8, 2.4)  # Photographs are often close-ups.
GRADIENT_STRIDES = (1, 2, 4, 8, 16)
GRADIENT_WEIGHT = 2.0
CURVATURE_WEIGHT = 1.0


def train_depth_predictor(config: TrainConfig) -> None:
    backbone_name = str(config.architecture.get("backbone"))
    if not (config.datasets and config.input_size and config.steps and backbone_name.startswith(TRANSFORMER_PREFIXES)):
        raise InputError("task depth needs datasets, input_size, steps, and a plain ViT as architecture.backbone")
    output_directory, size = expand_user_path(config.out), config.input_size
    if (output_directory / DEPTH_PREDICTOR_FILE).exists():
        raise InputError(f"{output_directory} already holds a depth predictor; set out= to another directory")
    output_directory.mkdir(parents=True, exist_ok=True)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    sampler = _build_sampler(config, device)
    torch.manual_seed(config.seed)
    network = DepthPredictor(backbone_name, size, pretrained=config.start.lower() == START_IMAGENET)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = create_optimizer(network, config)

    def sample_frames(step: int) -> SampledFrames:
        return sampler.sample_frames(config.batch_size, size, ZOOM_RANGE, np.random.default_rng([config.seed, step]))

    schedule, start_time = LearningRateSchedule(config, config.steps), time.monotonic()
    batches = map_prefetched(sample_frames, range(config.steps), PREFETCH_THREAD_COUNT)
    for frames in (progress_bar := tqdm(batches, total=config.steps, unit="step", mininterval=2)):
        loss = _compute_loss(network, frames.to(device))
        optimizer.zero_grad()
        loss.backward()
        if config.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(network.parameters(), config.max_gradient_norm, foreach=True)
        set_learning_rates(optimizer, schedule.lr_multiplier)
        optimizer.step()
        if not loss.isfinite():
            raise DivergenceError(f"training has diverged: the loss is {loss.item()}; try a lower learning_rate")
        progress_bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        schedule.step, schedule.elapsed_s = schedule.step + 1, time.monotonic() - start_time
        if schedule.is_finished:
            break
    save_depth_predictor(network, output_directory)
    print(f"The depth predictor is in {output_directory}")


def _build_sampler(config: TrainConfig, device: torch.device) -> FrameSampler:
    datasets, frame_weights = [], []
    for source in DatasetMixture(config).sources:
        datasets.append(source.load_arrays())
        if not (is_usable := datasets[-1]["sensors"].all(1)).any():
            raise InputError(f"datasets.{source.name} has no frame with both color and depth")
        frame_weights.append(is_usable * source.config.weight / is_usable.sum())
    return FrameSampler(datasets, frame_weights, device)


def _compute_loss(network: DepthPredictor, frames: SampledFrames) -> Tensor:
    color, depth = warp_images(frames.groups, frames.fields["frame_from_view"], network.input_size)
    add_motion_blur(color)
    log_depth, up = network(jitter_color(color))
    factor = CANONICAL_FOCAL / frames.fields["focal"][:, 0]
    up_loss = functional.l1_loss(up, scale_optical_axis(frames.fields["up"], factor))
    return up_loss + compute_depth_loss(log_depth, depth * factor[:, None, None])


def compute_depth_loss(log_depth: Tensor, target_depth: Tensor) -> Tensor:
    """Return the L1 error of (B, H, W) log depth and of its first two differences, where `target_depth` is above 0."""

    def compute_masked_l1(values: Tensor, mask: Tensor) -> Tensor:
        return (values.abs() * mask).sum() / mask.sum().clamp(min=1)

    is_valid = target_depth > 0
    error = log_depth - target_depth.clamp(min=1e-3).log()
    loss = compute_masked_l1(error, is_valid)
    for stride in GRADIENT_STRIDES:
        for dim in (1, 2):
            difference, mask = error[:, ::stride, ::stride], is_valid[:, ::stride, ::stride]
            for weight in (GRADIENT_WEIGHT, CURVATURE_WEIGHT):
                difference = difference.diff(dim=dim)
                mask = mask.narrow(dim, 0, difference.shape[dim]) & mask.narrow(dim, 1, difference.shape[dim])
                loss = loss + weight / 2 * compute_masked_l1(difference, mask)
    return loss
