"""`make bench`: times and scores yonod beside YOLO26n in int8, on the same frames and cores."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import yaml

from bench.peers import load_real_frames, render_simulated_frames
from yonod_ros import Detection, Frame, Pipeline
from yonod_ros.cli.printing import print_table
from yonod_ros.core.labels import COCO_SYNONYMS, normalize_label
from yonod_ros.core.process import count_usable_cores, enable_memory_reuse
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.evaluation.evaluator import Evaluator
from yonod_ros.evaluation.metrics import MIN_EVALUATED_SCORE, convert_to_coco_results
from yonod_ros.inference.runtimes.openvino_graphs import get_openvino_core, openvino
from yonod_ros.inference.runtimes.openvino_runtime import compile_graph

YOLO_EDGE_LENGTH, YOLO_PADDING, YOLO_THRESHOLD = 640, 114, 0.25
LABEL_BY_COCO_NAME = COCO_SYNONYMS | {"dining_table": "table"}
ROUND_COUNT, ROUND_FRAME_COUNT, RATE_HZ = 5, 40, 30

type Detect = Callable[[Frame], list[Detection]]


class YoloDetector:
    """Runs ultralytics' OpenVINO export in `directory` directly, with its scaling inside the graph."""

    def __init__(self, directory: Path) -> None:
        names = yaml.safe_load((directory / "metadata.yaml").read_text())["names"]
        self._labels = [LABEL_BY_COCO_NAME.get(key := normalize_label(name), key) for name in names.values()]
        preprocessor = openvino.preprocess.PrePostProcessor(
            get_openvino_core().read_model(next(directory.glob("*.xml")))
        )
        preprocessor.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        preprocessor.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
        preprocessor.input().model().set_layout(openvino.Layout("NCHW"))
        self._request = compile_graph(preprocessor.build(), count_usable_cores(), True).create_infer_request()
        self.threshold = YOLO_THRESHOLD

    def __call__(self, frame: Frame) -> list[Detection]:
        scale, [image] = YOLO_EDGE_LENGTH / max(frame.size), self._request.get_input_tensor().data
        resized = frame.rgb if scale == 1 else cv2.resize(frame.rgb, None, fx=scale, fy=scale)
        image.fill(YOLO_PADDING)
        image[: resized.shape[0], : resized.shape[1]] = resized
        [rows] = self._request.infer(share_outputs=True)[0]
        rows = rows[rows[:, 4] >= self.threshold]
        boxes = (rows[:, :4] / scale).clip(0, frame.size * 2).tolist()
        return [
            Detection(self._labels[int(row[5])], float(row[4]), tuple(box))
            for row, box in zip(rows, boxes, strict=True)
        ]


def create_yonod_detector(pipeline: Pipeline) -> Detect:
    return lambda frame: pipeline(frame).detections


def measure_times(detectors: dict[str, Detect], rows: list[tuple]) -> dict[str, list[float]]:
    """Return the milliseconds for each frame of a 30 Hz stream of `rows`. The detectors take turns."""
    times: dict[str, list[float]] = {name: [] for name in detectors}
    for _ in range(ROUND_COUNT):
        for name, detect in detectors.items():
            for _ in range(ROUND_FRAME_COUNT):
                index, start_time = len(times[name]), time.perf_counter()
                detect(Frame(*rows[index % len(rows)], stamp=1 + index / RATE_HZ))
                times[name].append(1000 * (time.perf_counter() - start_time))
    return times


def score_detector(evaluator: Evaluator, detect: Detect) -> list[str]:
    """Return the AP50 of COCO7 and of person, on the dataset of `evaluator`."""
    dataset, ids = evaluator.dataset, evaluator.category_ids
    predictions = {
        index: convert_to_coco_results(
            record.id, [item for item in detect(dataset[index].frame) if item.label in ids], ids
        )
        for index, record in enumerate(dataset.records)
    }
    table = evaluator.score_predictions(predictions).table
    return [f"{table['groups']['COCO7']['AP50']:.1f}", f"{table['classes']['person']['AP50']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yolo", type=Path, required=True, metavar="DIR", help="YOLO26n, exported to OpenVINO in int8")
    parser.add_argument("--frames", type=Path, metavar="DIR", help="a 7-Scenes sequence (default: a simulated room)")
    parser.add_argument(
        "--dataset", type=Path, metavar="NYU", help="also score both on its val split, and time them there"
    )
    arguments = parser.parse_args()
    enable_memory_reuse()
    yolo, pipeline = YoloDetector(arguments.yolo), Pipeline(model="yonod-n", backend="openvino", modality="cppm")
    detectors = {
        "YOLO26n": yolo,
        "yonod-n": create_yonod_detector(pipeline),
        "yonod-n, 2D only": create_yonod_detector(Pipeline(sharing=pipeline, boxes_3d=False, tracking=False)),
    }
    rows = load_real_frames(arguments.frames) if arguments.frames else render_simulated_frames()
    times = measure_times(detectors, rows)
    table = [["detector", "p50 (ms)", "p99 (ms)", "of YOLO26n"]]
    for name, samples in times.items():
        p50, p99 = np.percentile(samples, (50, 99))
        table.append([name, f"{p50:.1f}", f"{p99:.1f}", f"{p50 / np.median(times['YOLO26n']):.2f}"])
    print_table(table)
    if arguments.dataset:
        evaluator = Evaluator(pipeline, open_dataset(arguments.dataset, ["val"]))
        frames = [evaluator.dataset[index].frame for index in range(min(ROUND_FRAME_COUNT, len(evaluator.dataset)))]
        del detectors["yonod-n"]  # these frames are not a stream
        times = measure_times(detectors, [(frame.rgb, frame.depth, frame.intrinsics, frame.up) for frame in frames])
        yolo.threshold = MIN_EVALUATED_SCORE
        detectors["yonod-n, 2D only"] = create_yonod_detector(Pipeline(sharing=evaluator.pipeline, boxes_3d=False))
        table = [
            [name, f"{np.median(times[name]):.1f}", *score_detector(evaluator, detect)]
            for name, detect in detectors.items()
        ]
        print_table([[evaluator.dataset.name, "p50 (ms)", "COCO7 mAP50", "person AP50"], *table])


if __name__ == "__main__":
    main()
