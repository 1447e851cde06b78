"""The object map of a replay: its file, and its section of the report."""

import math
from pathlib import Path

import numpy as np

from yonod_ros.core.outputs import validate_output_file
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import Settings
from yonod_ros.mapping.map_file import open_map, save_map
from yonod_ros.pipeline.postprocessing import FrameResult
from yonod_ros.visualization import html
from yonod_ros.visualization.map_view import draw_map

OBJECTS_FILE = "objects.json"
IMAGE_SIZE = (900, 640)
PATH_STEP_M, MAX_PATH_LENGTH = 0.1, 20_000
MAX_LISTED_OBJECT_COUNT = 200


class ReplayMap:
    def __init__(self, settings: Settings) -> None:
        self._path = expand_user_path(settings.map_file) if settings.map_file else None
        self.object_map = open_map(settings.map_frame, self._path)
        if self._path:
            validate_output_file(self._path, overwrite=True)
        self._camera_path: list[list[float]] = []

    def add_frame_result(self, frame_result: FrameResult) -> None:
        if (frame := frame_result.depth_frame) is None or frame.pose is None:
            return
        self.object_map.add_frame("", frame, frame_result.result)
        position, path = frame.pose[:2, 3].tolist(), self._camera_path
        if not path or (math.dist(path[-1], position) >= PATH_STEP_M and len(path) < MAX_PATH_LENGTH):
            path.append(position)

    def write_objects(self, directory: Path) -> None:
        save_map(self.object_map, directory / OBJECTS_FILE)

    def update_map_file(self) -> None:
        """Replace `map_file`, if that is set. Call it only after a complete run."""
        if self._path:
            save_map(self.object_map, self._path)

    def render_section(self) -> str:
        """Return the map from above and the table of its objects, in HTML."""
        objects = [map_object.to_detection() for map_object in self.object_map.list_confirmed_objects()]
        image = draw_map(objects, np.reshape(self._camera_path, (-1, 2)), IMAGE_SIZE)
        caption = f"{len(objects)} objects in '{self.object_map.frame_id}', and the camera's path, on a grid of 1 m"
        rows = [
            (item.id, item.label, f"{item.score:.2f}", _format_values(item.box.center), _format_values(item.box.size))
            for item in objects[:MAX_LISTED_OBJECT_COUNT]
        ]
        table = html.render_table([("id", "label", "score", "center (m)", "size (m)"), *rows])
        return html.render_figure(html.encode_jpeg(image, IMAGE_SIZE[0]), caption) + table


def _format_values(values: tuple[float, ...]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)
