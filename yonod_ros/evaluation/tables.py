"""Scores as rows of text, for the terminal and for pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from yonod_ros.core.frame import INPUT_MODALITIES
from yonod_ros.core.labels import CLASS_GROUPS
from yonod_ros.evaluation.metrics import ALL_GROUP

type Rows = list[list[str]]

AUTO = "auto"


def format_score_rows(metrics: Mapping[str, Any], level: str, measures: Sequence[str] = ("AP50",)) -> Rows:
    """Return a header and a row for each entry of `level` ("groups" or "classes"), with columns for each modality."""
    columns = [(name, scores[level], measure) for name, scores in metrics.items() for measure in measures]
    titles = {name: format_group_title(name, cells) for _, rows, _ in columns for name, cells in rows.items()}
    header = ["", *(name if len(measures) == 1 else f"{name} {measure}" for name, _, measure in columns)]
    return [
        header,
        *([title, *(format_cell(rows, name, key) for _, rows, key in columns)] for name, title in titles.items()),
    ]


def format_interval(scores: Mapping[str, Any], group: str) -> str:
    """Return the confidence interval of AP50 for `group`, from one modality's `scores`."""
    bounds = scores["intervals"]["groups"].get(group)
    return "{:.1f} to {:.1f}".format(*bounds) if bounds else "-"


def list_swept_modalities(levels: Sequence[Mapping[str, Any]]) -> list[str]:
    return [name for name in (*map(str, INPUT_MODALITIES), AUTO) if name in levels[0]]


def format_condition_rows(conditions: Sequence[Mapping[str, Any]], group: str) -> Rows:
    """Return a header and a row for each of `conditions`, which are all light levels or all color faults."""
    inputs, is_light = list_swept_modalities(conditions), "light" in conditions[0]
    rows = [["light" if is_light else "color fault", "luma", *inputs, "auto chose"]]
    for condition in conditions:
        rows.append(
            [
                f"{100 * condition['light']:g}%" if is_light else condition["fault"],
                f"{condition['luma']:.0f}",
                *(format_cell(condition[name], group) for name in inputs),
                ", ".join(f"{count} {name}" for name, count in condition["chosen"].items()),
            ]
        )
    return rows


def select_headline_group(groups: Mapping[str, Any]) -> str:
    """Return the first custom group; else SUNRGBD16 or NYU15, if all its classes have boxes; else "all"."""
    custom_groups = [name for name in groups if name not in (*CLASS_GROUPS, ALL_GROUP)]
    complete_groups = [
        name for name in ("SUNRGBD16", "NYU15") if name in groups and groups[name]["classes"] == groups[name]["of"]
    ]
    return [*custom_groups, *complete_groups, ALL_GROUP][0]


def format_group_title(name: str, cells: Mapping[str, Any]) -> str:
    return name if cells.get("classes") == cells.get("of") else f"{name} ({cells['classes']} of {cells['of']})"


def format_cell(rows: Mapping[str, Any], name: str, measure: str = "AP50") -> str:
    return f"{rows[name][measure]:.1f}" if name in rows else "-"
