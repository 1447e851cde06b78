"""The HTML report of an evaluation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from yonod_ros.core.frame import INPUT_MODALITIES, Modality
from yonod_ros.core.labels import CLASS_GROUPS, normalize_label
from yonod_ros.evaluation.evaluator import Evaluator, Predictions
from yonod_ros.evaluation.metrics import IOU_STEPS, Scores
from yonod_ros.evaluation.tables import (
    AUTO,
    format_cell,
    format_condition_rows,
    format_group_title,
    format_interval,
    format_score_rows,
    list_swept_modalities,
    select_headline_group,
)
from yonod_ros.evaluation.worst_frames import draw_comparison, find_worst_frames
from yonod_ros.visualization import html
from yonod_ros.visualization.charts import render_line_chart

WORST_FRAME_COUNT = 4
IMAGE_WIDTH = 900
RECALLS = np.linspace(0, 100, 101)
PUBLISHED_RESULTS = (
    ("trained on", "tested on", "SUNRGBD10", "SUNRGBD16", "SUNRGBD79"),
    ("rgb", "rgb", 54.2, 52.3, 25.2),
    ("dhs", "dhs", 55.8, 52.7, 22.1),
    ("rgb, dhs", "rgb", 53.9, 52.5, 24.7),
    ("rgb, dhs", "dhs", 56.6, 53.4, 23.5),
    ("rgb, dhs, sffm", "rgb", 24.6, 17.5, 20.1),
    ("rgb, dhs, sffm", "dhs", 25.6, 18.7, 21.3),
    ("rgb, dhs, cppm", "rgb", 54.2, 51.9, 23.7),
    ("rgb, dhs, cppm", "dhs", 55.8, 52.8, 22.4),
    ("rgb, dhs, cppm", "cppm", 58.1, 55.8, 25.2),
)
PUBLISHED_NOTE = (
    "mAP50 of Swin-T on SUN RGB-D's validation split, from Shen, Li, Canizales and Stamos (arXiv 2207.01071). "
    "Scores on other data do not compare with these."
)


def render_evaluation_report(
    evaluator: Evaluator,
    predictions: Mapping[str, Predictions],
    scores: Mapping[str, Scores],
    metrics: Mapping[str, Any],
    warnings: list[str],
) -> str:
    """Return the page. `predictions`, `scores` and `metrics` are keyed by modality."""
    groups = {name: cells for table in metrics.values() for name, cells in table["groups"].items()}
    headline = select_headline_group(groups)
    present = {normalize_label(name): name for table in metrics.values() for name in table["classes"]}
    members = [present[key] for key in evaluator.groups.get(headline, present) if key in present]

    sections = {"Warnings": html.render_list(warnings)} if warnings else {}
    sections["mAP50"] = html.render_table(
        [
            [
                "tested on",
                "frames",
                *(format_group_title(name, cells) for name, cells in groups.items()),
                f"95% interval of {headline}",
            ],
            *(
                [
                    name,
                    table["frames"],
                    *(format_cell(table["groups"], group) for group in groups),
                    format_interval(table, headline),
                ]
                for name, table in metrics.items()
            ),
        ]
    )
    if any(name in groups for name in CLASS_GROUPS if name.startswith("SUNRGBD")):
        sections["The paper's results"] = html.render_paragraph(PUBLISHED_NOTE) + html.render_table(PUBLISHED_RESULTS)
    if AUTO in metrics:
        sections[f"mAP50 of {headline} as the light goes down"] = _render_light_sweep(metrics[AUTO]["light"], headline)
        if color_faults := metrics[AUTO]["color_faults"]:
            sections[f"mAP50 of {headline} with faulty color"] = html.render_table(
                format_condition_rows(color_faults, headline)
            )
    sections["Precision and recall at IoU 0.5"] = "".join(
        [_render_curves(scores, "groups", headline), *(_render_curves(scores, "classes", name) for name in members)]
    )
    sections["Every group and class"] = html.render_table(
        [
            *format_score_rows(metrics, "groups", tuple(IOU_STEPS)),
            *format_score_rows(metrics, "classes", tuple(IOU_STEPS))[1:],
        ]
    )
    for modality in INPUT_MODALITIES:
        if modality in predictions:
            heading = f"The worst frames in {modality} ({headline}, scores from {evaluator.default_threshold:g})"
            sections[heading] = _render_worst_frames(evaluator, predictions[modality], modality, members)
    return html.render_page(f"{evaluator.pipeline.detector.bundle.name} on {evaluator.dataset.name}", sections)


def _render_worst_frames(evaluator: Evaluator, predictions: Predictions, modality: Modality, classes: list[str]) -> str:
    figures = []
    for errors in find_worst_frames(evaluator, predictions, classes, WORST_FRAME_COUNT):
        record = evaluator.dataset.records[errors.frame_index]
        caption = (
            f"{record.path.name} (id {record.id}): {errors.missed_count} missed, {errors.false_positive_count} false"
        )
        figures.append(
            html.render_figure(html.encode_jpeg(draw_comparison(evaluator, errors, modality), IMAGE_WIDTH), caption)
        )
    return "".join(figures) or html.render_paragraph("No frame has a mistake.")


def _render_curves(scores: Mapping[str, Scores], level: str, name: str) -> str:
    lines = {
        modality: (RECALLS, 100 * modality_scores.curves[level][name])
        for modality, modality_scores in scores.items()
        if name in modality_scores.curves[level]
    }
    return render_line_chart(name, lines, "recall", "precision")


def _render_light_sweep(levels: list[dict[str, Any]], group: str) -> str:
    lumas = np.array([level["luma"] for level in levels])
    inputs = [name for name in list_swept_modalities(levels) if group in levels[0][name]]
    lines = {name: (lumas, np.array([level[name][group]["AP50"] for level in levels])) for name in inputs}
    return html.render_table(format_condition_rows(levels, group)) + render_line_chart(
        group, lines, "mean luma", "mAP50"
    )
