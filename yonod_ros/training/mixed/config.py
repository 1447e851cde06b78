"""Validation of the config keys of a run on several datasets."""

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import INPUT_MODALITIES
from yonod_ros.core.validation import parse_record
from yonod_ros.training.config import Augmentation, DatasetConfig, TrainConfig

SINGLE_DATASET_KEYS = ("simulated_share", "label_images", "feature_teacher")


def parse_dataset_configs(config: TrainConfig) -> dict[str, DatasetConfig]:
    """Return the entries of `config.datasets` that have a weight above 0, by name."""
    _reject_single_dataset_keys(config)
    entries = {
        str(name): parse_record(DatasetConfig, values, f"datasets.{name}")
        for name, values in (config.datasets or {}).items()
    }
    for name, entry in entries.items():
        _validate_dataset_config(entry, f"datasets.{name}")
    if not any(entry.weight for entry in entries.values()):
        raise InputError("datasets must have an entry with a weight above 0")
    return {name: entry for name, entry in entries.items() if entry.weight}


def _reject_single_dataset_keys(config: TrainConfig) -> None:
    for key in SINGLE_DATASET_KEYS:
        if value := getattr(config, key):
            raise InputError(f"{key}={value} cannot be combined with datasets; use teacher and synthesized_views")
    if config.augmentation is not Augmentation.ROBOT:
        raise InputError(f"datasets requires augmentation=robot, got {config.augmentation}")
    for input_type in config.inputs:
        if input_type.value not in INPUT_MODALITIES:
            raise InputError(f"datasets supports the inputs rgb, dhs and cppm, got {input_type}")


def _validate_dataset_config(config: DatasetConfig, prefix: str) -> None:
    if not config.path and not config.synthesized_views:
        raise InputError(f"{prefix} needs path, or synthesized_views for simulated rooms")
    if bool(config.label_images) != bool(config.path and config.synthesized_views):
        raise InputError(f"{prefix} needs all of path, label_images and synthesized_views to synthesize views")
    for class_name, targets in config.classes.items():
        if not all(isinstance(target, str) for target in (targets if isinstance(targets, list) else [targets])):
            raise InputError(f"{prefix}.classes.{class_name} must be a label or a list of labels, got {targets!r}")
