"""The configuration of a training run: a YAML file merged over its base, then KEY=VALUE overrides.

The field names are the config keys, which docs/training.md describes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from yonod_ros.core.errors import InputError, create_unknown_name_error
from yonod_ros.core.files import annotate_file_errors, parse_yaml, read_yaml
from yonod_ros.core.resources import expand_user_path, get_share_directory
from yonod_ros.core.validation import (
    Boolean,
    CaseInsensitiveEnum,
    Fraction,
    Integer,
    NonNegativeInteger,
    NonNegativeNumber,
    Nullable,
    PositiveInteger,
    PositiveNumber,
    String,
    parse_record,
    parse_value,
    validate_keys,
)
from yonod_ros.training.input_types import TrainingInput

START_IMAGENET, START_SCRATCH = "imagenet", "scratch"
NONE_STRINGS = ("none", "null")
NULLABLE_STRING_KEYS = ("label_images", "feature_teacher", "partner", "start_fusion", "teacher", "depth_predictor")
# Never parsed as YAML.
PATH_KEYS = ("dataset", "validation", "out", "start", "start_fusion", "label_images", "teacher", "depth_predictor")
LIST_KEYS = ("inputs", "input_size", "rate_drops", "labels")
DURATION_KEYS = ("steps", "epochs")

PathString = Annotated[String, Field(min_length=1)]


class Split(CaseInsensitiveEnum):
    TRAIN = "train"
    TRAINVAL = "trainval"


class Augmentation(CaseInsensitiveEnum):
    ROBOT = "robot"
    PAPER = "paper"
    NONE = "none"


class Precision(CaseInsensitiveEnum):
    AUTO = "auto"
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"


@dataclass(frozen=True, kw_only=True)
class SamplingConfig:
    """The keys that determine the sequence of training samples."""

    inputs: tuple[TrainingInput, ...] = (TrainingInput.RGB, TrainingInput.DHS, TrainingInput.CPPM)
    augmentation: Augmentation = Augmentation.ROBOT
    favour_rare_classes: Boolean = True
    simulated_share: Fraction = 0.0
    label_images: PathString | None = None
    feature_teacher: String | None = None
    seed: NonNegativeInteger = 0


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """The keys that determine how batches update the weights."""

    learning_rate: PositiveNumber = 1e-3
    backbone_rate_factor: NonNegativeNumber = 0.4
    transformer_rate_factor: NonNegativeNumber = 0.085
    layer_decay: Fraction = 0.82
    weight_decay: NonNegativeNumber = 0.05
    drop_path: Fraction = 0.0
    warm_up_steps: Nullable[NonNegativeInteger] = None
    rate_drops: tuple[Fraction, ...] = ()
    minutes: Nullable[PositiveNumber] = None
    max_gradient_norm: Nullable[PositiveNumber] = 10.0
    averaged_share: Fraction = 0.03
    precision: Precision = Precision.AUTO
    compile: Boolean = False


@dataclass(frozen=True, kw_only=True)
class DatasetConfig:
    """One entry of `datasets`."""

    path: PathString | None = None
    weight: NonNegativeNumber = 1.0
    classes: dict[Any, Any] = field(default_factory=dict)  # from a class name to a label, or to a list of labels
    size: tuple[PositiveInteger, PositiveInteger] = (512, 384)
    label_images: PathString | None = None
    synthesized_views: NonNegativeInteger = 0


@dataclass(frozen=True, kw_only=True)
class TrainConfig(OptimizerConfig, SamplingConfig):
    """All keys of a detector's training config."""

    dataset: PathString
    out: PathString
    split: Split = Split.TRAIN
    validation: PathString | None = None

    datasets: dict[Any, Any] | None = None  # each value holds the keys of a `DatasetConfig`
    labels: tuple[String, ...] | None = None
    teacher: PathString | None = None
    depth_predictor: PathString | None = None

    start: PathString = START_IMAGENET
    keep_classes: Boolean = False
    architecture: dict[Any, Any] = field(default_factory=dict)  # only the keys that differ from those of `start`
    input_size: tuple[Integer, Integer] | None = None
    recipe: dict[Any, Any] = field(default_factory=dict)  # likewise
    score_threshold: Fraction = 0.3

    steps: Nullable[PositiveInteger] = None
    epochs: Nullable[PositiveNumber] = None
    batch_size: PositiveInteger = 8
    workers: Nullable[NonNegativeInteger] = None
    checkpoint_every: PositiveInteger = 200
    validations: Integer = 4

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.epochs is None):
            raise InputError(f"expected exactly one of steps and epochs, got steps={self.steps}, epochs={self.epochs}")
        if self.validations < 1:
            raise InputError(f"validations must be at least 1, got {self.validations}; validation=none disables them")
        for key in ("labels", "teacher", "depth_predictor"):
            if getattr(self, key) and not self.datasets:
                raise InputError(f"{key} requires the key datasets, as in datasets.mine.path=DIRECTORY")
        if not self.inputs:
            raise InputError(f"inputs is empty, expected one or more of {', '.join(TrainingInput)}")


def load_config_values(name: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Return the unvalidated keys and values of a training config, for any task.

    Args:
        name: A shipped config, such as yonod-n, or the path of a YAML file.
        overrides: KEY=VALUE strings. A key may be nested, as in recipe.patch=2.
    """
    path = _find_config_file(name, Path())
    values: dict[str, Any] = {"out": f"runs/{path.stem}"} | _read_config_file(path)
    for override in overrides:
        values = _merge_values(values, _parse_override(override))
    for key in LIST_KEYS:
        if isinstance(values.get(key), str | int | float):  # as in rgb,dhs or 640x480
            values[key] = re.split("[,xX]" if key == "input_size" else ",", str(values[key]))
    for section in (values, values.get("architecture")):
        for key in NULLABLE_STRING_KEYS:
            if isinstance(section, dict) and key in section and str(section[key]).lower() in NONE_STRINGS:
                section[key] = None
    return values


def parse_train_config(values: dict[str, Any]) -> TrainConfig:
    """Validate `values`, from `load_config_values`, as the config of a detector."""
    validate_keys(values, [*(config_field.name for config_field in fields(TrainConfig)), "base", "task"])
    if "dataset" not in values:
        raise InputError("dataset is missing: add dataset=DIRECTORY to the command")
    return parse_record(TrainConfig, values)


def _parse_override(override: str) -> dict[str, Any]:
    key, separator, text = override.partition("=")
    if not separator:
        raise InputError(f"an override must be KEY=VALUE, got '{override}'")
    value: Any = text if key in PATH_KEYS else parse_yaml(text)
    for key_part in reversed(key.split(".")):
        value = {key_part: value}
    return value


def _find_config_file(name: str, base_directory: Path) -> Path:
    shipped_paths = {path.stem: path for path in sorted((get_share_directory("config") / "train").glob("*.yaml"))}
    path = shipped_paths.get(name.lower(), base_directory / expand_user_path(name))
    if not path.exists() and path.stem == name:
        raise create_unknown_name_error("training config", name, shipped_paths)
    return path


def _read_config_file(path: Path, derived_paths: tuple[Path, ...] = ()) -> dict[Any, Any]:
    """Read `path` and, recursively, its `base`. `derived_paths` are the files that have led to this one."""
    if path.resolve() in derived_paths:
        raise InputError(f"{path} is its own base")
    values = read_yaml(path)
    if "base" not in values:
        return values
    with annotate_file_errors(path):
        base_path = _find_config_file(parse_value(String, values.pop("base"), "base"), path.parent)
    return _merge_values(_read_config_file(base_path, (*derived_paths, path.resolve())), values)


def _merge_values(base: dict[Any, Any], overrides: dict[Any, Any]) -> dict[Any, Any]:
    """Merge nested sections key by key. Setting either of `steps` and `epochs` removes the other."""
    overrides_duration = any(overrides.get(key) is not None for key in DURATION_KEYS)
    merged = {key: value for key, value in base.items() if not (overrides_duration and key in DURATION_KEYS)}
    for key, value in overrides.items():
        is_section = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge_values(merged[key], value) if is_section else value
    return merged
