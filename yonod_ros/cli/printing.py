"""Tables for the terminal."""

from collections.abc import Sequence
from typing import Any

from yonod_ros.evaluation.tables import format_score_rows


def print_table(rows: Sequence[Sequence[str]]) -> None:
    first_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(
            name.ljust(first_width)
            + "".join(cell.rjust(max(width + 2, 8)) for cell, width in zip(cells, widths, strict=True))
        )


def print_scores(metrics: dict[str, Any]) -> None:
    header, *rows = format_score_rows(metrics, "groups")
    print_table([["mAP50", *header[1:]], *rows])
