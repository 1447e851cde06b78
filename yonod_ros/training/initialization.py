"""The spec of the model that a run trains, and its initial weights."""

import dataclasses
import logging
from pathlib import Path
from urllib.parse import urlsplit

import torch
from torch import Tensor, nn

from yonod_ros.core.errors import MISSPELLING_SIMILARITY, InputError, create_unknown_name_error, find_closest_name
from yonod_ros.core.files import compute_sha256
from yonod_ros.core.frame import INPUT_MODALITIES, Modality
from yonod_ros.core.labels import map_class_names
from yonod_ros.core.model_spec import Architecture, ArchitectureType, EncodingConfig, ModelSpec
from yonod_ros.core.validation import parse_record
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.inference.architectures import get_architecture, load_network
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.loading import open_bundle
from yonod_ros.modeling.dense import PYRAMID_STRIDES, DenseDetector
from yonod_ros.training.auxiliary_heads import AuxiliaryHeads
from yonod_ros.training.config import START_IMAGENET, START_SCRATCH, Augmentation, SamplingConfig, TrainConfig
from yonod_ros.training.input_types import TrainingInput
from yonod_ros.training.mixed.losses import FeatureDistillation
from yonod_ros.training.mixed.mixture import DatasetMixture
from yonod_ros.training.teacher_features import load_teacher_features

logger = logging.getLogger(__name__)


def open_start_bundle(start: str) -> Bundle | None:
    """Open the model that the key `start` names, or return None for imagenet and scratch.

    An mmdetection checkpoint without class names is assumed to have COCO's, as the paper's start does.
    """
    if start.lower() in (START_IMAGENET, START_SCRATCH):
        return None
    try:
        is_url = start.startswith(("https://", "http://"))
        return open_bundle(_download_checkpoint(start) if is_url else start, "coco")
    except InputError as error:
        if keyword := find_closest_name(start, (START_IMAGENET, START_SCRATCH), MISSPELLING_SIMILARITY):
            raise create_unknown_name_error("start", start, [keyword]) from error
        raise InputError(f"start: {error}") from error


def list_available_inputs(config: SamplingConfig, dataset: Dataset | DatasetMixture) -> list[TrainingInput]:
    """Return the distinct entries of `config.inputs` that some frame of `dataset` has the images for."""
    inputs = [
        input_type for input_type in dict.fromkeys(config.inputs) if dataset.list_indices_with(input_type.modality)
    ]
    if not inputs:
        raise InputError(f"no frame of {dataset.name} has the images for inputs={','.join(config.inputs)}")
    return inputs


def create_model_spec(config: TrainConfig, dataset: Dataset | DatasetMixture, start: Bundle | None) -> ModelSpec:
    """Return the spec of a model for the classes of `dataset`. Keys that `config` omits are those of `start`."""
    defaults = dataclasses.asdict(start.spec) if start else {}
    input_size = config.input_size or defaults.get("input_size")
    if input_size is None:
        raise InputError("input_size is missing: set architecture and input_size, or start=MODEL")
    architecture = parse_record(Architecture, defaults.get("architecture", {}) | config.architecture, "architecture")
    encoding = parse_record(EncodingConfig, defaults.get("recipe", {}) | config.recipe, "recipe")
    if start and start.spec.architecture != architecture:
        raise InputError(
            f"{config.start} is {start.spec.architecture}, but this config trains {architecture}; "
            "the config fine-tune takes any model as it is"
        )
    input_names = {input_type.value for input_type in list_available_inputs(config, dataset)}
    modalities = tuple(modality for modality in INPUT_MODALITIES if modality.value in input_names) or (Modality.CPPM,)
    labels = _select_labels(dataset.labels, start) if config.keep_classes and start else dataset.labels
    if start and set(labels) - set(dataset.labels):  # the retained classes work in the start's modalities
        modalities = tuple(item for item in INPUT_MODALITIES if item in (*modalities, *start.spec.modalities))
    has_masks = defaults.get("masks", False)
    spec = ModelSpec(architecture, labels, input_size, encoding, config.score_threshold, modalities, has_masks)
    if config.augmentation is Augmentation.PAPER and get_architecture(spec).has_fixed_input_size:
        raise InputError(
            f"augmentation=paper varies the input size, which only mask_rcnn allows, got kind={architecture.kind}"
        )
    return spec


def initialize_network(config: TrainConfig, spec: ModelSpec, start: Bundle | None) -> nn.Module:
    """Build the network of `spec`, with the weights of `start` if there is one, adapted to the labels of `spec`."""
    network = get_architecture(spec).build_network(spec, pretrained_backbone=config.start.lower() == START_IMAGENET)
    if isinstance(network, DenseDetector):
        _validate_dense_network(network, spec, config.batch_size)
    if start:
        weights, initial_weights = load_network(start).state_dict(), network.state_dict()
        start_labels = map_class_names(spec.labels, start.spec.labels)
        source_indices = [
            start.spec.labels.index(start_labels[label]) if label in start_labels else None for label in spec.labels
        ]
        for layer_name, background_count in network.CLASS_LAYERS:  # type: ignore[union-attr]
            for name in {f"{layer_name}.weight", f"{layer_name}.bias"} & initial_weights.keys():
                is_frozen = not network.get_parameter(name).requires_grad
                weights[name] = _remap_class_rows(
                    weights[name], initial_weights[name], source_indices, background_count, is_frozen
                )
        network.load_state_dict(weights)
    return network


def create_auxiliary_heads(
    config: TrainConfig, spec: ModelSpec, network: nn.Module, dataset: Dataset | DatasetMixture, device: torch.device
) -> list[nn.Module]:
    """Return the heads that `config` asks for, for each ensemble member of `network`. A teacher runs on `device`."""
    if not isinstance(network, DenseDetector):
        if config.feature_teacher:
            raise InputError(f"feature_teacher requires architecture.kind=dense, got {spec.architecture.kind}")
        return []
    members = network.get_ensemble_members()
    if isinstance(dataset, DatasetMixture):
        return [FeatureDistillation(member.feature_channels) for member in members if config.teacher]
    if not (config.feature_teacher or config.label_images):
        return []
    teacher_features = None
    if config.feature_teacher:
        try:
            teacher_features = load_teacher_features(config.feature_teacher, dataset, device).to(device)
        except InputError as error:
            raise InputError(f"{error}; feature_teacher=none trains without one") from error
    class_count = len(spec.labels) if config.label_images else 0
    return [AuxiliaryHeads(member.feature_channels, teacher_features, class_count) for member in members]


def _select_labels(dataset_labels: tuple[str, ...], start: Bundle) -> tuple[str, ...]:
    """Return the labels of `start`, in the dataset's spelling where it has them, then the dataset's other labels."""
    if start.spec.architecture.kind is not ArchitectureType.DENSE:
        logger.warning("keep_classes is ignored for %s: the dataset's classes replace its own", start.spec.architecture)
        return dataset_labels
    spellings = {label: name for name, label in map_class_names(dataset_labels, start.spec.labels).items()}
    return tuple(dict.fromkeys([*(spellings.get(label, label) for label in start.spec.labels), *dataset_labels]))


def _download_checkpoint(url: str) -> str:
    """Return the path of `url` in torch's cache, downloading it the first time."""
    file_name = f"{compute_sha256(url.encode())[:8]}-{Path(urlsplit(url).path).name}"
    path = Path(torch.hub.get_dir(), "checkpoints", file_name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise InputError(f"cannot download {url} ({error}); download it elsewhere and set start=FILE") from error
    return str(path)


def _validate_dense_network(network: DenseDetector, spec: ModelSpec, batch_size: int) -> None:
    width, height = spec.input_size
    if batch_size * width * height <= PYRAMID_STRIDES[-1] ** 2:
        raise InputError(
            f"batch_size={batch_size} with input_size={width}x{height} gives batch normalization one value "
            "per channel, expected at least 2"
        )
    try:  # some of timm's backbones accept only one size, or return their features in another layout
        with torch.no_grad():
            network.eval()(torch.zeros(1, 3, height, width))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the backbone '{spec.architecture.backbone}' cannot be used here: {error}") from error


def _remap_class_rows(
    source: Tensor, initial: Tensor, source_indices: list[int | None], background_count: int, is_frozen: bool
) -> Tensor:
    """Return a per-class layer's weight or bias for the new classes.

    Args:
        source: The tensor of the start model.
        initial: The randomly initialized tensor of the new model.
        source_indices: For each new class, its index among the start's classes, or None if the start lacks it.
        background_count: The number of classes that precede the labels in the layer.
        is_frozen: Whether the layer cannot train. An unknown class then gets the mean of the start's classes.
    """
    initial = initial.unflatten(0, (background_count + len(source_indices), -1))
    source = source.unflatten(0, (-1, initial.shape[1]))
    class_blocks = list(source[:background_count])
    for initial_block, source_index in zip(initial[background_count:], source_indices, strict=True):
        if source_index is not None:
            class_blocks.append(source[background_count + source_index])
        else:
            class_blocks.append(source[background_count:].mean(0) if is_frozen else initial_block)
    return torch.cat(class_blocks)
