"""`make bench-color`: measures how often good color is given up, and the time of modality selection."""

import argparse
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from test_support.sequences import load_tum_sequence
from yonod_ros import Frame, Pipeline
from yonod_ros.cli.printing import print_table
from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.sensors.status import Fault


def measure_frames(name: str, frames: Iterable[Frame], shared_pipeline: Pipeline) -> list[str]:
    """Return the row for `frames`. Color is given up if a fault other than missing depth is reported."""
    pipeline, faults, times = Pipeline(sharing=shared_pipeline), Counter(), []
    for frame in frames:
        start_time = time.perf_counter()
        decision = pipeline.select_modality(frame)
        times.append(time.perf_counter() - start_time)
        faults.update([fault for fault in decision.faults if fault is not Fault.NO_DEPTH][:1])
    reasons = ", ".join(f"{count} {fault}" for fault, count in faults.most_common())
    return [name, str(len(times)), f"{100 * faults.total() / len(times):.1f}", f"{1000 * np.mean(times):.2f}", reasons]


def iterate_simulated_stream() -> Iterator[Frame]:
    for view_index in range(20):
        frame = render_bedroom_view(view_index).frame
        for repeat_index in range(3):
            yield Frame(frame.rgb, frame.depth, frame.intrinsics, stamp=(3 * view_index + repeat_index) / 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the real data that the tests use")
    parser.add_argument("datasets", type=Path, nargs="*", help="datasets of well-lit frames or photographs")
    arguments, pipeline = parser.parse_args(), Pipeline()
    enable_memory_reuse()
    cv2.setNumThreads(1)
    rows = [measure_frames("simulated room, 30 Hz", iterate_simulated_stream(), pipeline)]
    if arguments.data:
        rows.append(
            measure_frames("TUM fr1/rpy, 30 Hz", load_tum_sequence(arguments.data / "tum_fr1_rpy")[0], pipeline)
        )
    for path in arguments.datasets:
        dataset = open_dataset(path, ["val"])
        rows.append(measure_frames(dataset.name, (dataset[index].frame for index in range(len(dataset))), pipeline))
    print_table([["input", "frames", "given up (%)", "ms a frame", "reasons"], *rows])


if __name__ == "__main__":
    main()
