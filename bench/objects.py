"""`make bench-objects`: measures the accuracy and the cost of 3D boxes and track ids."""

import argparse
import functools
import json
import time
from pathlib import Path

import numpy as np

from test_support.ground_truth_3d import (
    compute_center_errors,
    compute_median_depth_centers,
    create_simulated_case,
    estimate_centers,
    load_sunrgbd_case,
)
from test_support.ground_truth_tracks import (
    DetectionSequence,
    convert_to_posed_frames,
    count_kept_ids,
    create_box_warper,
    detect_sequence,
)
from test_support.sequences import load_kitchen_sequence, load_tum_sequence
from yonod_ros import Frame, Modality, Pipeline
from yonod_ros.cli.printing import print_table
from yonod_ros.data.simulation.bedroom import BEDROOM_VIEW_COUNT, render_bedroom_view
from yonod_ros.data.simulation.random_rooms import render_random_view
from yonod_ros.pipeline.box_estimation import estimate_boxes_3d
from yonod_ros.pipeline.tracking import Tracker

METHODS = {
    "ours": estimate_centers,
    "without size priors": functools.partial(estimate_centers, size_priors={}),
    "median depth": compute_median_depth_centers,
}
CHANGES = {
    "CPPM to DHS": {},
    "RGB to DHS": {"before": Modality.RGB},
    "CPPM to DHS, every 5th frame": {"step": 5, "lead": 3},
    "all hidden for 15 frames": {"after": Modality.CPPM, "gap": 15},
}
SAME_OBJECT_M = 0.6
MIN_VIEWS = 8


def measure_center_scatter(pipeline: Pipeline, frames: list[Frame], poses: list[np.ndarray]) -> list[list[str]]:
    """Return how far each object's centers scatter.

    Boxes are grouped by the mean of two methods, which favors neither.
    """
    pipeline.configure(modality="dhs")  # the kitchen's color is not aligned with its depth
    labels, centers = [], []
    for frame, pose in zip(frames, poses, strict=True):
        detections = pipeline(frame).detections
        labels += [detection.label for detection in detections]
        centers += list(
            np.stack([method(frame, detections) @ pose[:3, :3].T + pose[:3, 3] for method in METHODS.values()], 1)
        )
    positions, names = np.array(centers)[:, [0, 2]].mean(1), np.array(labels)
    is_near = (np.linalg.norm(positions[:, None] - positions, axis=2) < SAME_OBJECT_M) & (names[:, None] == names)
    rows = []
    while (members := is_near[is_near.sum(1).argmax()].copy()).sum() >= MIN_VIEWS:
        object_centers = np.array(centers)[members]
        scatter = np.median(np.linalg.norm(object_centers - np.median(object_centers, 0), axis=2), 0)
        rows.append([f"{names[members][0]}, {members.sum()} boxes", *(f"{value:.2f}" for value in scatter)])
        is_near[members] = is_near[:, members] = False
    return rows


def measure_cost_ms(sequence: DetectionSequence, object_count: int = 20) -> dict[str, float]:
    tracker, times = Tracker(), []
    for frame, by_modality in zip(sequence.frames, sequence.detections, strict=True):
        detections, start_time = (by_modality[Modality.CPPM] * object_count)[:object_count], time.perf_counter()
        detections = tracker.assign_ids(frame, Modality.CPPM, detections, 2.0)
        tracked_time = time.perf_counter()
        estimate_boxes_3d(frame, detections)
        times.append((tracked_time - start_time, time.perf_counter() - tracked_time))
    return dict(zip(("tracking", "3D boxes"), (np.median(times, 0) * 1000).round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the real data that the tests use")
    data_directory, pipeline = parser.parse_args().data, Pipeline()
    views = [render_bedroom_view(view_index) for view_index in range(BEDROOM_VIEW_COUNT)]
    rooms = [render_random_view(np.random.default_rng(seed), (640, 480)) for seed in range(1000, 1060)]
    cases = {
        "the simulated bedroom": [*map(create_simulated_case, views)],
        "random rooms": [*map(create_simulated_case, rooms)],
    }
    posed = {"simulated": convert_to_posed_frames(views)}
    if data_directory:
        cases["SUN RGB-D 000001"] = [load_sunrgbd_case(data_directory)]
        frames, poses = load_kitchen_sequence(data_directory / "7scenes_kitchen")
        posed |= {"7-Scenes": (frames[:60], poses[:60]), "TUM": load_tum_sequence(data_directory / "tum_fr1_rpy")}
        every_tenth = (values[:60:10] + values[60:] for values in (frames, poses))
        print_table(
            [
                ["median distance from the median center (m)", *METHODS],
                *measure_center_scatter(Pipeline(), *every_tenth),
            ]
        )
    errors = {
        name: [compute_center_errors(values, method) for method in METHODS.values()] for name, values in cases.items()
    }
    rows = [
        [f"{name}, {len(values[0])} boxes", *(f"{np.median(method_errors):.2f}" for method_errors in values)]
        for name, values in errors.items()
    ]
    print_table([["median center error (m)", *METHODS], *rows])
    sequences = {
        name: detect_sequence(pipeline, values[0], create_box_warper(*values)) for name, values in posed.items()
    }
    rows = [
        [name, *("{} of {}".format(*count_kept_ids(values, **change)) for values in sequences.values())]
        for name, change in CHANGES.items()
    ]
    print_table([["ids kept", *sequences], *rows])
    print("ms for 20 objects:", json.dumps(measure_cost_ms(sequences["7-Scenes" if data_directory else "simulated"])))


if __name__ == "__main__":
    main()
