"""Calibrates a bundle for int8, and measures the loss of accuracy."""

import numpy as np
import torch

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.core.labels import normalize_label
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.evaluation.evaluator import Evaluator
from yonod_ros.evaluation.tables import select_headline_group
from yonod_ros.inference.architectures import get_architecture
from yonod_ros.inference.bundle import Bundle, save_ranges
from yonod_ros.inference.dense_target import DenseExportTarget
from yonod_ros.inference.runtimes.base import Precision
from yonod_ros.modeling.int8 import measure_activation_ranges
from yonod_ros.pipeline.pipeline import Pipeline

FRAMES_PER_MODALITY = 34
MAX_MAP50_DROP = 1.0  # points of mAP50, in each modality

type ModalityScores = dict[Modality, float]


def calibrate_int8(
    bundle: Bundle, training: Dataset, validation: Dataset, thread_count: int
) -> tuple[str, ModalityScores, ModalityScores]:
    """Measure the ranges on `training`, write them into `bundle`, and check the drop on `validation`.

    Returns:
        The scored group, and its mAP50 by modality in fp32 and in int8.
    """
    spec = bundle.spec
    if not get_architecture(spec).has_fixed_input_size:
        raise InputError("only a dense model runs in int8")
    for dataset in (training, validation):
        if missing := [modality for modality in spec.modalities if not dataset.list_indices_with(modality)]:
            raise InputError(f"{dataset.name} has no frames for {missing[0]}, which int8 has to be measured in")
    encoder, target = Encoder(spec.recipe, spec.input_size), DenseExportTarget(bundle)
    inputs = (
        torch.from_numpy(encoder.encode_frame(training[index].frame, modality)[0])
        for modality in spec.modalities
        for index in _select_evenly(training.list_indices_with(modality))
    )
    if not (ranges := measure_activation_ranges(target.create_module(Precision.FP32), inputs)):
        raise InputError("the model has no layer that is wide enough to gain from int8")
    save_ranges(bundle, ranges)
    (group, fp32_scores), (_, int8_scores) = (
        _evaluate_map50(
            Pipeline(model=bundle.path, backend="openvino", precision=precision, threads=thread_count), validation
        )
        for precision in ("fp32", "int8")
    )
    for modality in fp32_scores:
        if fp32_scores[modality] < MAX_MAP50_DROP:
            raise InputError(
                f"cannot measure the int8 accuracy drop: fp32 mAP50 is {fp32_scores[modality]:.1f} "
                f"for modality={modality} on {validation.name}, expected at least {MAX_MAP50_DROP:g}"
            )
        if fp32_scores[modality] - int8_scores[modality] >= MAX_MAP50_DROP:
            change = f"mAP50 ({group}) in {modality} from {fp32_scores[modality]:.1f} to {int8_scores[modality]:.1f}"
            raise InputError(f"int8 lowers {change}, and the limit is {MAX_MAP50_DROP:g} point; nothing was written")
    return group, fp32_scores, int8_scores


def _select_evenly(indices: list[int]) -> list[int]:
    return [part[0] for part in np.array_split(indices, min(len(indices), FRAMES_PER_MODALITY))]


def _evaluate_map50(pipeline: Pipeline, dataset: Dataset) -> tuple[str, ModalityScores]:
    evaluator = Evaluator(pipeline, dataset)
    predictions = evaluator.predict_frames(
        pipeline.detector.modalities, range(len(dataset)), title=str(pipeline.detector)
    )
    tables = {
        modality: evaluator.score_predictions(frame_predictions).table
        for modality, frame_predictions in predictions.items()
    }
    group = select_headline_group(next(iter(tables.values()))["groups"])
    # A class that the model lacks scores 0 at any precision, and would dilute the drop.
    scored = [name for name in dataset.labels if name not in evaluator.unknown_classes]
    scored = [name for name in scored if normalize_label(name) in evaluator.groups.get(group, ())] or scored
    return group, {
        modality: float(np.mean([table["classes"][name]["AP50"] for name in scored] or 0))
        for modality, table in tables.items()
    }
