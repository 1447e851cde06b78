"""The adaptation job: from a recording's frames to a bundle and its report."""

import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import write_json
from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.model_spec import ArchitectureType
from yonod_ros.core.outputs import OutputDirectory, copy_files, validate_output_directory
from yonod_ros.data.datasets.dataset import Dataset, DatasetRecord
from yonod_ros.evaluation.evaluator import Evaluator
from yonod_ros.evaluation.metrics import ALL_GROUP
from yonod_ros.inference.bundle import BUNDLE_FILES, WEIGHTS_FILE, save_bundle
from yonod_ros.inference.dense_target import save_graph_after_training
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.training.adaptation.fine_tuning import fine_tune_weights
from yonod_ros.training.adaptation.keyframes import select_keyframes, store_keyframes
from yonod_ros.training.adaptation.pseudo_labels import PseudoLabeler, write_coco_file
from yonod_ros.training.checkpoints import WEIGHT_SPECIFIC_FILES

logger = logging.getLogger(__name__)

REPORT_FILE = "adaptation.json"
OUTPUT_FILES = (*BUNDLE_FILES, REPORT_FILE)  # replacing them all removes the files that belong to the old weights
MIN_FRAME_COUNT = 12
STEPS_PER_FRAME, MAX_DEFAULT_STEP_COUNT = 6, 500  # many steps on few frames make the model forget
VALIDATION_FRACTION = 0.25
GAP_FRACTION = 0.05  # unused frames between the two splits, since neighboring frames show the same view


@dataclass(frozen=True)
class AdaptationConfig:
    """The options of `yonod adapt`."""

    output: OutputDirectory  # from `validate_adaptation_output`
    step_count: int | None  # None derives it from the frame count
    max_frame_count: int
    dataset_directory: Path | None  # where to keep the labeled frames; otherwise no image outlives the run


def validate_adaptation_output(path: Path, *, overwrite: bool, model_directories: Iterable[Path]) -> OutputDirectory:
    """Raise an `InputError` unless the adapted bundle may be written to the directory `path`.

    Args:
        path: The value of --out.
        overwrite: Whether an earlier adapted model may be replaced. Any other model never is.
        model_directories: The bundles of the student and the teacher, which are never replaced.
    """
    input_paths = [directory / name for directory in model_directories for name in OUTPUT_FILES]
    output = validate_output_directory(path, OUTPUT_FILES, overwrite=overwrite, inputs=input_paths)
    if (path / WEIGHTS_FILE).exists() and not (path / REPORT_FILE).exists():
        raise InputError(f"{path} holds a model that was not made by adapting; choose another --out")
    return output


def validate_dataset_directory(path: Path | None) -> None:
    """Raise an `InputError` if `path`, the value of --keep-dataset, exists and is not an empty directory."""
    if path and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"--keep-dataset must be a new or empty directory, got {path}")


def adapt_model(
    student: Pipeline, teacher: Pipeline, frames: Iterable[Frame], config: AdaptationConfig
) -> dict[str, Any]:
    """Fine-tune a model on a teacher's labels, and write it to `config.output` if that succeeds.

    Args:
        student: Runs the model to adapt. Afterwards it runs the adapted one.
        teacher: Labels the color images.
        frames: A recording's frames in order, each with color, registered depth and an up vector.
        config: The options.

    Returns:
        The report, as in adaptation.json.
    """
    bundle, teacher_name = student.detector.bundle, teacher.detector.bundle.name
    architecture_type, modalities = bundle.spec.architecture.kind, bundle.spec.modalities
    if architecture_type is not ArchitectureType.DENSE or Modality.DHS not in modalities:
        raise InputError(
            f"{bundle.name} cannot be adapted: expected a dense model trained on dhs, "
            f"got {architecture_type} trained on {', '.join(modalities)}"
        )
    if config.max_frame_count < MIN_FRAME_COUNT:
        raise InputError(f"--frames must be at least {MIN_FRAME_COUNT}, got {config.max_frame_count}")
    labeler = PseudoLabeler(teacher, student)
    with tempfile.TemporaryDirectory(prefix="yonod-adapt-") as temporary_directory:
        dataset_directory, model_directory = Path(temporary_directory, "dataset"), Path(temporary_directory, "model")
        min_valid_depth = student.settings.min_valid_depth
        records = _extract_keyframes(frames, config.max_frame_count, min_valid_depth, dataset_directory)
        training_split, validation_split = _create_splits(records, labeler, teacher_name, dataset_directory)

        original_agreement = _measure_agreement(student, validation_split)
        step_count = config.step_count or min(STEPS_PER_FRAME * len(training_split), MAX_DEFAULT_STEP_COUNT)
        save_bundle(model_directory, bundle.spec, fine_tune_weights(bundle, training_split, step_count))
        save_graph_after_training(model_directory)
        student.configure(model=str(model_directory))
        report = {
            "model": bundle.name,
            "model_labelled_by": teacher_name,
            "steps": step_count,
            "training": _summarize_dataset(training_split),
            "held_back": _summarize_dataset(validation_split),
            "before": original_agreement,
            "after": _measure_agreement(student, validation_split),
        }
        write_json(model_directory / REPORT_FILE, report)
        _commit_model(model_directory, config.output)
        if config.dataset_directory:
            with OutputDirectory(config.dataset_directory, (), overwrite=False).stage_files() as staging_directory:
                shutil.copytree(dataset_directory, staging_directory, dirs_exist_ok=True)
    return report


def _extract_keyframes(
    frames: Iterable[Frame], max_count: int, min_valid_depth: float, directory: Path
) -> list[DatasetRecord]:
    skip_counts: Counter[str] = Counter()
    records = store_keyframes(select_keyframes(frames, min_valid_depth, skip_counts), max_count, directory)
    if len(records) < MIN_FRAME_COUNT:
        reasons = ", ".join(f"{count} {reason}" for reason, count in skip_counts.most_common())
        detail = f"Skipped: {reasons}" if reasons else "Only color images that pair with depth are used"
        raise InputError(
            f"the recording has {len(records)} usable frames, expected at least {MIN_FRAME_COUNT}. {detail}"
        )
    return records


def _create_splits(
    records: list[DatasetRecord], labeler: PseudoLabeler, teacher_name: str, directory: Path
) -> tuple[Dataset, Dataset]:
    """Label the start of `records` for training and the end for validation, and write both to `directory`."""
    validation_start = round(len(records) * (1 - VALIDATION_FRACTION))
    training_end = validation_start - round(len(records) * GAP_FRACTION)
    training_split = labeler.label_records(records[:training_end], "the training split")
    validation_split = labeler.label_records(records[validation_start:], "the validation split")
    for file_name, split in (("train.json", training_split), ("val.json", validation_split)):
        if not split.labels:
            raise InputError(f"{teacher_name} detects no object in {split.name} of the recording")
        write_coco_file(split, directory / file_name, {"description": f"model-labelled by {teacher_name}"})
    return training_split, validation_split


def _commit_model(model_directory: Path, output: OutputDirectory) -> None:
    stale_paths = [path for path in output.list_existing() if path.name in WEIGHT_SPECIFIC_FILES]
    with output.stage_files() as staging_directory:
        copy_files(model_directory, staging_directory, OUTPUT_FILES)
    for path in stale_paths:
        logger.warning("%s belonged to the replaced weights, and is deleted", path)


def _summarize_dataset(dataset: Dataset) -> dict[str, int]:
    box_count = sum(len(record.objects) for record in dataset.records)
    return {"frames": len(dataset), "boxes": box_count, "classes": len(dataset.labels)}


def _measure_agreement(pipeline: Pipeline, dataset: Dataset) -> dict[str, dict[str, float]]:
    """Score each modality against the pseudo-labels, 0 to 100. Precision and recall are at the model's threshold."""
    evaluator = Evaluator(pipeline, dataset)
    agreement = {}
    for modality, predictions in evaluator.predict_frames(pipeline.detector.modalities, range(len(dataset))).items():
        precision, recall = evaluator.match_to_ground_truth(predictions).compute_precision_and_recall(
            evaluator.default_threshold
        )
        agreement[str(modality)] = {
            "mAP50": evaluator.score_predictions(predictions).table["groups"][ALL_GROUP]["AP50"],
            "precision": round(100 * precision, 2),
            "recall": round(100 * recall, 2),
        }
    return agreement
