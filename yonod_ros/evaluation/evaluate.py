"""The job of `yonod eval`: from a dataset to its output files."""

import logging
from collections.abc import Sequence
from typing import Any

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import write_json
from yonod_ros.core.frame import INPUT_MODALITIES, Modality
from yonod_ros.core.outputs import OutputDirectory
from yonod_ros.data.datasets.validation import validate_dataset
from yonod_ros.evaluation.degraded_color import evaluate_color_fault, evaluate_light_level
from yonod_ros.evaluation.evaluator import Evaluator, Predictions, flatten_predictions
from yonod_ros.evaluation.report import render_evaluation_report
from yonod_ros.evaluation.tables import AUTO

logger = logging.getLogger(__name__)

EVALUATION_METRICS_FILE, EVALUATION_REPORT_FILE = "metrics.json", "report.html"
EVALUATION_OUTPUTS = (
    EVALUATION_METRICS_FILE,
    EVALUATION_REPORT_FILE,
    *(f"predictions_{name}.json" for name in (*INPUT_MODALITIES, AUTO)),
)


def evaluate_dataset(
    evaluator: Evaluator,
    modality_names: Sequence[str],
    light_levels: Sequence[float],
    color_faults: Sequence[str],
    output: OutputDirectory,
) -> dict[str, Any]:
    """Evaluate `modality_names` (all possible ones if empty), write `output`, and return the metrics.

    With `light_levels`, fractions of the full brightness, it also evaluates `auto` at each, and with each of
    `color_faults`.
    """
    dataset, possible = evaluator.dataset, evaluator.possible_modalities
    warnings = validate_dataset(dataset)
    if color_faults and Modality.RGB not in possible:
        raise InputError(f"--color-fault needs color images, and {dataset.name} has none")
    if impossible := [name for name in modality_names if name not in possible]:
        raise InputError(f"no frame of {dataset.name} has the images that {impossible[0]} needs")
    if unknown := ", ".join(evaluator.unknown_classes):
        warnings.append(f"the model has no label for these classes, so they score 0: {unknown}")
    for warning in warnings:
        logger.warning("%s", warning)

    modalities = [modality for modality in possible if modality in modality_names or light_levels or not modality_names]
    day_predictions = evaluator.predict_frames(modalities, range(len(dataset)))
    predictions: dict[str, Predictions] = {
        str(modality): frame_predictions for modality, frame_predictions in day_predictions.items()
    }
    scores = {name: evaluator.score_predictions(frame_predictions) for name, frame_predictions in predictions.items()}
    sweep = []
    if light_levels:
        predictions[AUTO], full_light = evaluate_light_level(evaluator, 1, day_predictions, scores)
        dimmer = sorted({*light_levels} - {1}, reverse=True)
        sweep = [full_light, *(evaluate_light_level(evaluator, light, day_predictions, scores)[1] for light in dimmer)]
        scores[AUTO] = evaluator.score_predictions(predictions[AUTO])
    metrics: dict[str, Any] = {
        name: {
            "frames": len(frame_predictions),
            **scores[name].table,
            "intervals": evaluator.compute_intervals(frame_predictions),
        }
        for name, frame_predictions in predictions.items()
    }
    if sweep:
        metrics[AUTO]["light"] = sweep
        metrics[AUTO]["color_faults"] = [
            evaluate_color_fault(evaluator, name, day_predictions, scores) for name in color_faults
        ]
    page = render_evaluation_report(evaluator, predictions, scores, metrics, warnings)

    with output.stage_files() as directory:
        for name, frame_predictions in predictions.items():
            write_json(directory / f"predictions_{name}.json", flatten_predictions(frame_predictions), indent=None)
        write_json(directory / EVALUATION_METRICS_FILE, metrics)
        (directory / EVALUATION_REPORT_FILE).write_text(page, encoding="utf-8")
    return metrics
