"""Opening and validating a run's training and validation datasets, before it starts."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors
from yonod_ros.core.resources import expand_user_path
from yonod_ros.data.datasets.coco import UNSPLIT
from yonod_ros.data.datasets.dataset import Dataset, DatasetRecord, NoSuchSplitError, find_shared_depth_errors
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.datasets.validation import raise_dataset_errors, validate_dataset
from yonod_ros.evaluation.metrics import match_classes
from yonod_ros.training.config import NONE_STRINGS, Split, TrainConfig
from yonod_ros.training.instance_masks import validate_label_images
from yonod_ros.training.mixed.mixture import DatasetMixture

logger = logging.getLogger(__name__)


def open_datasets(config: TrainConfig) -> tuple[Dataset | DatasetMixture, Dataset | None]:
    """Return the training dataset of `config`, and its validation dataset if there is one."""
    if config.datasets:
        return _open_mixture(config)
    training = open_dataset(Path(config.dataset), [config.split.value, UNSPLIT])
    uses_depth = any(input_type.modality.uses_depth for input_type in config.inputs)
    if training.unmatched_depth and training.records and uses_depth:
        raise InputError(
            f"no depth image, such as {training.unmatched_depth}, has the name and directory of a labeled image, "
            f"such as {training.records[0].path}; inputs=rgb trains without depth"
        )
    validation = _open_validation_dataset(config)
    for dataset in (training,) if validation is None else (training, validation):
        for warning in validate_dataset(dataset):
            logger.warning(warning)
    if config.label_images:
        validate_label_images(training, config.label_images)
    if validation is not None:
        _validate_dataset_pair(config.dataset, training, validation)
    return training, validation


def _open_mixture(config: TrainConfig) -> tuple[DatasetMixture, Dataset | None]:
    """The frames of a mixture are validated when they are decoded. Only the key `validation` names its validation."""
    mixture = DatasetMixture(config)
    validation = _open_validation_dataset(config) if config.validation else None
    if validation is not None:
        for warning in validate_dataset(validation):
            logger.warning(warning)
        records = (record for source in mixture.sources if source.dataset for record in source.dataset.records)
        _validate_overlap(mixture.labels, records, validation)
    return mixture, validation


def _open_validation_dataset(config: TrainConfig) -> Dataset | None:
    split = "val" if config.split is Split.TRAIN else "test"
    if config.validation is not None:
        is_disabled = config.validation.lower() in NONE_STRINGS
        return None if is_disabled else open_dataset(Path(config.validation), [split, UNSPLIT])
    try:
        if expand_user_path(config.dataset).is_dir():
            return open_dataset(Path(config.dataset), [split])
    except NoSuchSplitError:
        pass
    logger.warning("%s has no %s split, so nothing is validated; validation=PATH names one", config.dataset, split)
    return None


def _validate_dataset_pair(name: str, training: Dataset, validation: Dataset) -> None:
    """Require separate depth images and a common class, and warn of frames that are in both datasets."""
    # One record for each depth image and dataset, so that only matches across the two are reported.
    records = [
        record
        for dataset in (training, validation)
        for record in {record.depth: record for record in dataset.records}.values()
    ]
    raise_dataset_errors(name, find_shared_depth_errors(records))
    _validate_overlap(training.labels, training.records, validation)


def _validate_overlap(labels: Sequence[str], records: Iterable[DatasetRecord], validation: Dataset) -> None:
    """Require a class of `validation` among `labels`, and warn of its frames that are among `records`."""
    with annotate_file_errors(Path(validation.name)):
        match_classes(dict.fromkeys(validation.labels, 0), labels)
    training_paths = {record.path.resolve() for record in records}
    if leaked_paths := [record.path for record in validation.records if record.path.resolve() in training_paths]:
        logger.warning(
            "%d validation frames are also trained on, such as %s; the scores will be too high",
            len(leaked_paths),
            leaked_paths[0],
        )
