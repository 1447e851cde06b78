"""Draws the dark end of a light sweep, as `yonod eval --modality auto` measured it.

Usage: python scripts/plot_dusk.py TITLE SCORES/metrics.json OUT.svg
"""

import sys
from pathlib import Path

import numpy as np

from yonod_ros.core.files import read_json
from yonod_ros.visualization.charts import render_line_chart

MAX_LUMA = 40


def main(title: str, metrics_path: str, output_path: str) -> None:
    rows = [row for row in read_json(Path(metrics_path))["auto"]["light"] if row["luma"] <= MAX_LUMA]
    lumas = np.array([row["luma"] for row in rows])
    lines = {
        name: (lumas, np.array([row[name]["NYU15"]["AP50"] for row in rows])) for name in ("rgb", "dhs", "cppm", "auto")
    }
    standalone_tag = '<svg xmlns="http://www.w3.org/2000/svg" style="background:#fff;font-family:sans-serif"'
    chart = render_line_chart(title, lines, "mean luma", "NYU15 mAP50").replace("<svg", standalone_tag, 1)
    Path(output_path).write_text(chart + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
