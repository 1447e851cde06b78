"""Draws the README's image with the shipped model. Usage: python scripts/draw_day_and_night.py OUT.jpg"""

import sys
from pathlib import Path

import numpy as np

from yonod_ros import Frame, Pipeline
from yonod_ros.core.image_files import write_rgb
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.visualization.drawing import draw_caption, draw_result

VIEW = 30
NIGHT_LIGHT = 0.02


def main(output_path: Path) -> None:
    pipeline, day, rows = Pipeline(model="yonod-n", tracking=False), render_bedroom_view(VIEW).frame, []
    for light in (1, NIGHT_LIGHT):
        frame = Frame((day.rgb * light).astype(np.uint8), day.depth, day.intrinsics)
        camera, annotated_image = frame.rgb.copy(), draw_result(frame, pipeline(frame))
        draw_caption(camera, "color camera")
        rows.append(np.hstack([camera, annotated_image]))
    write_rgb(output_path, np.vstack(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
