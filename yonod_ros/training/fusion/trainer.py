"""`yonod train fusion`: copies a model, and adds a fusion network that is trained on its detections."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.outputs import copy_files, validate_output_directory
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.validation import NonNegativeInteger, PositiveInteger, PositiveNumber, String
from yonod_ros.data.datasets.coco import UNSPLIT
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.fusion.instances import FUSION_CANDIDATES, MAX_LABEL_COUNT
from yonod_ros.fusion.learned_fusion import LearnedFusion
from yonod_ros.fusion.network import FusionNetwork
from yonod_ros.fusion.torch_network import create_torch_runner, read_fusion_network, save_fusion_network
from yonod_ros.inference.architectures import get_architecture
from yonod_ros.inference.bundle import BUNDLE_FILES, FUSION_FILE, Bundle
from yonod_ros.inference.dense_target import save_graph_after_training
from yonod_ros.inference.loading import open_bundle
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.training.fusion.loss import collate_samples, compute_fusion_losses
from yonod_ros.training.fusion.samples import create_training_sample, sample_peer_count
from yonod_ros.training.fusion.scene_detections import (
    EVALUATION_SEED_STREAM,
    TRAINING_SEED_STREAM,
    SceneDataset,
    SceneDetections,
    load_scene_detections,
)
from yonod_ros.training.fusion.scoring import (
    compute_mean_ap,
    create_evaluation_samples,
    list_fusion_methods,
    match_fused_objects,
)
from yonod_ros.training.instance_masks import validate_label_images

logger = logging.getLogger(__name__)

WEIGHT_DECAY = 0.05
WARM_UP_FRACTION = 0.05
MAX_GRADIENT_NORM = 2.0


@dataclass(frozen=True)
class FusionConfig:
    """The keys of config/train/fusion.yaml; docs/cooperation.md describes them."""

    start: String
    out: String
    start_fusion: String | None = None
    dataset: String | None = None
    label_images: String | None = None
    rooms: NonNegativeInteger = 2400
    splits: NonNegativeInteger = 1600
    validation_rooms: NonNegativeInteger = 100
    steps: PositiveInteger = 6000
    batch_size: PositiveInteger = 16
    learning_rate: PositiveNumber = 3e-3
    seed: NonNegativeInteger = 0

    def __post_init__(self) -> None:
        if bool(self.dataset) != bool(self.label_images):
            raise InputError("give both dataset and label_images, or neither: true 3D boxes are fitted to the masks")


def train_fusion(config: FusionConfig) -> None:
    output_path = expand_user_path(config.out)
    if any((output_path / name).exists() for name in BUNDLE_FILES):
        raise InputError(f"{output_path} already holds a model; set out= to another directory")
    output = validate_output_directory(output_path, BUNDLE_FILES, overwrite=False)
    sources = [(SceneDataset(TRAINING_SEED_STREAM, config.seed), config.rooms)]
    if config.dataset and config.label_images:
        dataset = open_dataset(Path(config.dataset), ["train", UNSPLIT])
        validate_label_images(dataset, config.label_images)
        sources.append((SceneDataset(TRAINING_SEED_STREAM, config.seed, dataset, config.label_images), config.splits))
    pipeline = Pipeline(model=config.start, tracking=False, candidates=FUSION_CANDIDATES)
    bundle = pipeline.detector.bundle
    if not get_architecture(bundle.spec).has_fixed_input_size or len(bundle.spec.labels) > MAX_LABEL_COUNT:
        raise InputError(
            f"learned fusion needs a dense model of at most {MAX_LABEL_COUNT} labels; others use late fusion"
        )
    network = _initialize_network(bundle, config)

    print(f"{pipeline.detector}, frozen: {', '.join(f'{count} scenes of {scenes.name}' for scenes, count in sources)}")
    optimize_network(
        network, [scene for source in sources for scene in load_scene_detections(pipeline, *source)], bundle, config
    )
    with output.stage_files() as directory:
        copy_files(bundle.path, directory, (name for name in BUNDLE_FILES if name != FUSION_FILE))
        save_fusion_network(directory, network, bundle)
        save_graph_after_training(directory)
    if samples := create_evaluation_samples(
        load_scene_detections(pipeline, SceneDataset(EVALUATION_SEED_STREAM, config.seed + 1), config.validation_rooms)
    ):
        fusion_methods = list_fusion_methods(LearnedFusion(create_torch_runner(network), bundle)).items()
        scores = (
            f"{name} {compute_mean_ap(match_fused_objects(samples, fuse_views, bundle.spec.labels))[0]:.1f}"
            for name, fuse_views in fusion_methods
        )
        print(f"3D mAP in other simulated rooms: {', '.join(scores)}")
    print(f"The model is in {output_path}")


def _initialize_network(bundle: Bundle, config: FusionConfig) -> FusionNetwork:
    torch.manual_seed(config.seed)
    if not config.start_fusion:
        return FusionNetwork(len(bundle.spec.labels))
    other = open_bundle(config.start_fusion)
    if other.spec.labels != bundle.spec.labels or (network := read_fusion_network(other)) is None:
        raise InputError(
            f"start_fusion must have a fusion network and the labels of {bundle.name}; {other.name} has not"
        )
    return network


def optimize_network(
    network: FusionNetwork, scenes: Sequence[SceneDetections], bundle: Bundle, config: FusionConfig
) -> None:
    labels = bundle.spec.labels
    scenes = [scene for scene in scenes if all(len(view.instances.objects) for view in scene.views)]
    is_labeled = torch.from_numpy(np.isin(labels, [label for scene in scenes for label in scene.labels]))
    if not is_labeled.any():
        raise InputError(f"{bundle.name} finds none of its classes in these scenes; give dataset= and label_images=")
    if unlabeled := [label for label, has_boxes in zip(labels, is_labeled, strict=True) if not has_boxes]:
        logger.warning(
            "no scene has a true box of %s; they will be fused as the other classes are", ", ".join(unlabeled)
        )
    rng = np.random.default_rng(config.seed)
    optimizer = torch.optim.AdamW(network.parameters(), config.learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: _compute_lr_multiplier((step + 0.5) / config.steps)
    )
    for _ in (bar := tqdm(range(config.steps), unit="step", mininterval=2)):
        peer_count = sample_peer_count(rng)  # one for the batch, which then needs little padding
        scene_indices = rng.integers(len(scenes), size=config.batch_size)
        batch = collate_samples(
            [create_training_sample(scenes[index], peer_count, rng) for index in scene_indices], labels
        )
        logits, predicted = network(*batch.tokens)
        if not (logits.isfinite().all() and predicted.isfinite().all()):
            raise InputError("training has diverged; try a lower learning_rate")
        loss = torch.stack(list(compute_fusion_losses(logits, predicted, batch, is_labeled).values())).sum()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        schedule.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


def _compute_lr_multiplier(progress: float) -> float:
    return min(progress / WARM_UP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2
