"""`make bench-mounting`: measures accuracy with a rolled camera, a wide lens, and a camera that looks down."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from test_support.detections import contains_detection
from test_support.frames import rotate_frame, warp_frame, warp_image
from yonod_ros import Frame, Modality, Pipeline
from yonod_ros.cli.printing import print_table
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.labeled_frame import LabeledFrame
from yonod_ros.data.simulation.random_rooms import render_random_view
from yonod_ros.evaluation.evaluator import Evaluator
from yonod_ros.evaluation.metrics import compute_scores, convert_to_coco_results
from yonod_ros.pipeline.decision import Decision
from yonod_ros.training.instance_masks import get_label_image_path, read_instance_mask

MODALITIES = (Modality.CPPM, Modality.DHS)
WIDE_ZOOM = 0.356  # gives NYU's images the focal length of a lens of 120 degrees
MIN_BOX_AREA_PX = 30

type MaskedFrame = tuple[Frame, np.ndarray]  # with its instance mask
type Samples = dict[int, tuple[LabeledFrame, np.ndarray]]  # by index in the dataset


def rotate_sample(frame: Frame, mask: np.ndarray, quarter_turns: int, has_up: bool) -> MaskedFrame:
    frame = rotate_frame(frame, quarter_turns)
    return frame if has_up else Frame(frame.rgb, frame.depth, frame.intrinsics), np.rot90(mask, -quarter_turns)


def warp_sample(frame: Frame, mask: np.ndarray, roll_deg: float = 0, zoom: float = 1) -> MaskedFrame:
    return warp_frame(frame, roll_deg, zoom), warp_image(mask, frame.intrinsics, roll_deg, zoom)


def score_condition(
    evaluator: Evaluator, samples: Samples, transform_sample: Callable[[Frame, np.ndarray], MaskedFrame]
) -> list[float]:
    """Return NYU15 mAP50 in each of `MODALITIES`. The true boxes enclose the transformed instance masks."""
    dataset, annotations, results = evaluator.dataset, [], {modality: [] for modality in MODALITIES}
    for index, (sample, mask) in samples.items():
        frame, mask = transform_sample(sample.frame, mask)
        image_id = dataset.records[index].id
        for number, label in enumerate(sample.labels, 1):
            box = list(cv2.boundingRect(np.ascontiguousarray(mask == number).view(np.uint8)))
            if box[2] * box[3] > MIN_BOX_AREA_PX:
                category_id = dataset.category_ids[label]
                annotations.append({"image_id": image_id, "category_id": category_id, "bbox": box, "iscrowd": 0})
        for modality in MODALITIES:
            detections = evaluator.pipeline.detect_objects(frame, Decision.from_forced(modality)).detections
            results[modality] += convert_to_coco_results(image_id, detections, evaluator.category_ids)
    ground_truth = dataset.get_ground_truth(list(samples)) | {"annotations": annotations}
    category_ids = {label: dataset.category_ids[label] for label in dataset.labels}
    return [
        compute_scores(ground_truth, results[modality], category_ids, evaluator.groups).table["groups"]["NYU15"]["AP50"]
        for modality in MODALITIES
    ]


def print_nyu_scores(pipeline: Pipeline, dataset_directory: Path, mask_directory: str) -> None:
    dataset, samples = open_dataset(dataset_directory, ["val"]), {}
    for index in range(len(dataset)):
        if index % 2 and index % 3:  # the method was tuned on the other frames
            sample, path = dataset[index], get_label_image_path(dataset.records[index], mask_directory)
            samples[index] = sample, read_instance_mask(path, sample).astype(np.uint8)
    conditions = {
        f"roll {90 * turns}, up {'given' if has_up else 'estimated'}": partial(
            rotate_sample, quarter_turns=turns, has_up=has_up
        )
        for has_up in (True, False)
        for turns in range(4)
    }
    conditions |= {f"roll {angle}, up given": partial(warp_sample, roll_deg=angle) for angle in (15, 30, 45)}
    conditions["lens of 120 degrees"] = partial(warp_sample, zoom=WIDE_ZOOM)
    evaluator = Evaluator(pipeline, dataset)
    rows = [
        [name, *(f"{score:.1f}" for score in score_condition(evaluator, samples, transform_sample))]
        for name, transform_sample in conditions.items()
    ]
    print_table([[f"NYU15 mAP50, {len(samples)} frames", *MODALITIES], *rows])


def print_recall_by_pitch(pipeline: Pipeline) -> None:
    rows = []
    for pitch_deg, has_up in ((20, True), (60, True), (60, False)):
        views = [
            render_random_view(np.random.default_rng(seed), (480, 360), pitch_deg) for seed in range(10**6, 10**6 + 60)
        ]
        rows.append([f"{pitch_deg} degrees down, up {'given' if has_up else 'estimated'}"])
        for modality in MODALITIES:
            matches = []
            for view in views:
                frame = view.frame if has_up else Frame(view.frame.rgb, view.frame.depth, view.frame.intrinsics)
                detections = pipeline.detect_objects(frame, Decision.from_forced(modality)).detections
                matches += [
                    contains_detection(detections, *truth) for truth in zip(view.labels, view.boxes, strict=True)
                ]
            rows[-1].append(f"{100 * np.mean(matches):.0f}")
    print_table([["recall (%), simulated rooms", *MODALITIES], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="yonod-n")
    parser.add_argument("--nyu", nargs=2, metavar=("NYU", "MASKS"), help="NYU Depth v2 and its label images")
    arguments = parser.parse_args()
    pipeline = Pipeline(model=arguments.model, tracking=False)
    print_recall_by_pitch(pipeline)
    if arguments.nyu:
        print_nyu_scores(pipeline, Path(arguments.nyu[0]), arguments.nyu[1])


if __name__ == "__main__":
    main()
