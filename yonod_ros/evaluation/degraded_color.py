"""Scores `auto` in dim light and with faulty color, beside each modality that it could have selected."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np

from yonod_ros.core.frame import Frame, Modality, get_image_size
from yonod_ros.data.color_faults import FROZEN, apply_color_fault
from yonod_ros.evaluation.evaluator import Evaluator, Predictions
from yonod_ros.evaluation.metrics import Scores
from yonod_ros.evaluation.tables import AUTO
from yonod_ros.sensors.status import measure_exposure

READ_NOISE_STD = 2.0  # in pixel values; without noise, a dim image would lose almost no information


type ColorDegradation = Callable[[int, np.ndarray], np.ndarray]  # from a frame's index and color to its new color


def evaluate_light_level(
    evaluator: Evaluator,
    light: float,
    day_predictions: Mapping[Modality, Predictions],
    day_scores: Mapping[str, Scores],
) -> tuple[Predictions, dict[str, Any]]:
    """Return the predictions of `auto` at the fraction `light` of the brightness, and that row of the sweep."""

    def dim_color(index: int, rgb: np.ndarray) -> np.ndarray:
        return simulate_low_light(rgb, light, np.random.default_rng(index))

    title = f"{100 * light:g}% light"
    predictions, row = _evaluate_auto(evaluator, None if light == 1 else dim_color, title, day_predictions, day_scores)
    return predictions, {"light": light} | row


def evaluate_color_fault(
    evaluator: Evaluator,
    name: str,
    day_predictions: Mapping[Modality, Predictions],
    day_scores: Mapping[str, Scores],
) -> dict[str, Any]:
    """Return the scores with the fault `name` of `COLOR_FAULT_NAMES` in every frame."""
    dataset = evaluator.dataset
    color_indices = dataset.list_indices_with(Modality.RGB)

    def apply_fault(index: int, rgb: np.ndarray) -> np.ndarray:
        if name != FROZEN:
            return apply_color_fault(name, rgb, index, index)
        other_rgb = dataset[color_indices[(index + len(color_indices) // 2) % len(color_indices)]].frame.rgb
        assert other_rgb is not None
        return cv2.resize(other_rgb, get_image_size(rgb))

    return {"fault": name} | _evaluate_auto(evaluator, apply_fault, name, day_predictions, day_scores)[1]


def _evaluate_auto(
    evaluator: Evaluator,
    degrade_color: ColorDegradation | None,
    title: str,
    day_predictions: Mapping[Modality, Predictions],
    day_scores: Mapping[str, Scores],
) -> tuple[Predictions, dict[str, Any]]:
    selected_modalities: dict[int, Modality] = {}
    lumas = []

    def transform_frame(index: int, frame: Frame) -> Frame:
        if (rgb := frame.rgb) is not None:
            rgb = degrade_color(index, rgb) if degrade_color else rgb
            frame = frame.replace_rgb(rgb)
            lumas.append(measure_exposure(rgb).luma)
        selected_modalities[index] = evaluator.pipeline.select_modality(frame).modality
        return frame

    affected = [modality for modality in day_predictions if modality.uses_rgb and degrade_color]
    degraded_predictions = evaluator.predict_frames(affected, range(len(evaluator.dataset)), transform_frame, title)
    predictions = {**day_predictions, **degraded_predictions}
    auto_predictions = {
        index: predictions.get(modality, {}).get(index, []) for index, modality in selected_modalities.items()
    }
    row = {
        "luma": round(float(np.mean(lumas or [0])), 1),
        "chosen": dict(Counter(map(str, selected_modalities.values())).most_common()),
    }
    scores = {
        str(name): evaluator.score_predictions(degraded_predictions[name])
        if name in degraded_predictions
        else day_scores[name]
        for name in day_predictions
    }
    scores[AUTO] = evaluator.score_predictions(auto_predictions)
    return auto_predictions, row | {name: modality_scores.table["groups"] for name, modality_scores in scores.items()}


def simulate_low_light(rgb: np.ndarray, light: float, rng: np.random.Generator) -> np.ndarray:
    """Scale the pixel values of `rgb` by `light`, as `yonod replay` does, and add read noise."""
    noise = rng.standard_normal(rgb.shape, np.float32)
    return cv2.addWeighted(rgb, light, noise, READ_NOISE_STD, 0, dtype=cv2.CV_8U)
