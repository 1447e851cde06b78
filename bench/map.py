"""`make bench-map`: measures the steadiness of detections, and the accuracy and the time of the object map."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from test_support.commands import run_cli
from test_support.tours import iterate_posed_frames, list_map_objects, list_true_objects, render_tour, score_map
from yonod_ros import Frame, Pipeline, Result
from yonod_ros.cli.printing import print_table
from yonod_ros.core.geometry.boxes_2d import compute_iou_matrix
from yonod_ros.mapping.map_object import MapObject
from yonod_ros.mapping.object_map import ObjectMap

TOUR_SEEDS = range(100, 106)  # the map was tuned on lower ones
POSE_ERROR_M = 0.1
LARGE_OBJECT_COUNT = 2000
KITCHEN_CONSECUTIVE_FRAME_COUNT = 60


def create_large_map() -> ObjectMap:
    """Return a map with a chair every 2.5 m around the toured room."""
    positions = [(x, y) for x in np.arange(-56, 57, 2.5) for y in np.arange(-56, 57, 2.5) if max(abs(x), abs(y)) > 4]
    objects = [
        MapObject(f"chair {index}", "chair", np.array([x, y, 0.4, 0.5, 0.5, 0.8, 0]), hit_count=9, is_confirmed=True)
        for index, (x, y) in enumerate(positions[:LARGE_OBJECT_COUNT])
    ]
    return ObjectMap("map", objects)


def measure_update_ms(object_map: ObjectMap, results: list[tuple[Frame, Result]]) -> float:
    start_time = time.perf_counter()
    for frame, result in results:
        object_map.add_frame("", frame, result)
    return 1000 * (time.perf_counter() - start_time) / len(results)


def print_tour_scores() -> None:
    tours, shared_pipeline, rows = {seed: render_tour(seed) for seed in TOUR_SEEDS}, Pipeline(), []
    for modality in ("cppm", "dhs"):
        scores, update_times = [], []
        for seed, views in tours.items():
            pipeline, object_map, history = Pipeline(sharing=shared_pipeline, modality=modality), ObjectMap("map"), []
            results = [(frame, pipeline(frame)) for frame in iterate_posed_frames(views, POSE_ERROR_M, seed)]
            for frame, result in results:
                object_map.add_frame("", frame, result)
                history.append(list_map_objects(object_map))
            scores.append(score_map(list_true_objects(views), history))
            update_times.append(measure_update_ms(create_large_map(), results))
        errors = np.concatenate([score.center_errors for score in scores])
        values = (
            len(errors) / sum(score.object_count for score in scores),
            len(errors) / sum(score.true_count for score in scores),
            np.median(errors),
            np.concatenate([score.id_counts for score in scores]).mean(),
            np.mean(update_times),
        )
        rows.append([modality, *(f"{value:.2f}" for value in values)])
    print_table([["tours", "precision", "recall", "median error (m)", "ids per object", "ms an update"], *rows])


def count_instabilities(lines: list[dict[str, Any]]) -> list[int]:
    """Return the frames with duplicates, the label changes, and how often a track returns after a gap."""
    duplicate_count = change_count = return_count = 0
    label_by_id: dict[str, str] = {}
    previous_ids: set[str] = set()
    for detections in (line["detections"] for line in lines):
        boxes = np.reshape([item["box"] for item in detections if item["label"] != "person"], (-1, 4))
        duplicate_count += bool(np.triu(compute_iou_matrix(boxes, boxes) > 0.5, 1).any())
        change_count += sum(label_by_id.get(item["id"], item["label"]) != item["label"] for item in detections)
        return_count += sum(item["id"] in label_by_id and item["id"] not in previous_ids for item in detections)
        label_by_id |= {item["id"]: item["label"] for item in detections}
        previous_ids = {item["id"] for item in detections}
    return [duplicate_count, change_count, return_count]


def print_sequence_scores(data_directory: Path) -> None:
    rows = []
    for name, frame_count in (("tum_fr1_rpy", None), ("7scenes_kitchen", KITCHEN_CONSECUTIVE_FRAME_COUNT)):
        for light, options in (("day", ()), ("dark", ("--dark", "0:"))):
            with tempfile.TemporaryDirectory() as directory:
                run_cli("replay", data_directory / name, "--out", directory, "--map-frame", "map", *options)
                lines = list(map(json.loads, Path(directory, "detections.jsonl").read_text().splitlines()))
                objects = json.loads(Path(directory, "objects.json").read_text())["objects"]
            tables = ", ".join(f"{item['size'][0]:.1f}" for item in objects if item["label"] == "table")
            chair_count = sum(item["label"] == "chair" for item in objects)
            rows.append(
                [f"{name}, {light}", *map(str, count_instabilities(lines[:frame_count])), tables, str(chair_count)]
            )
    print_table([["sequence", "frames with duplicates", "label changes", "returns", "tables (m)", "chairs"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the real data that the tests use")
    data_directory = parser.parse_args().data
    print_tour_scores()
    if data_directory:
        print_sequence_scores(data_directory)


if __name__ == "__main__":
    main()
