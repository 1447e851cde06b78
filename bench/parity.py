"""`make parity`: compares this Mask R-CNN with mmdet's, on the same weights and through the same pipeline."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import mmdet
import numpy as np

from test_support.mmdet_case import (
    compute_differences,
    create_seeded_frame,
    create_seeded_state,
    is_within_tolerance,
    predict_arrays,
    save_checkpoint,
    write_expected_arrays,
)
from yonod_ros import Modality, Pipeline
from yonod_ros.data.simulation.random_rooms import render_random_view

CONFIGS = Path(mmdet.__file__).parent / ".mim/configs/swin"
MODELS = {
    "Swin-T": ((2, 2, 6, 2), "mask-rcnn_swin-t-p4-w7_fpn_ms-crop-3x_coco.py"),
    "Swin-S": ((2, 2, 18, 2), "mask-rcnn_swin-s-p4-w7_fpn_amp-ms-crop-3x_coco.py"),
}
CASES = {
    "Swin-T": ((Modality.CPPM, (730, 530)), (Modality.DHS, (480, 640)), (Modality.RGB, (1920, 1080))),
    "Swin-S": ((Modality.CPPM, (640, 480)),),
}


def compare_outputs(title, pipelines, frame, modality):
    outputs, seconds = [], []
    for pipeline in pipelines:
        start_time = time.perf_counter()
        outputs.append(predict_arrays(pipeline, frame, modality))
        seconds.append(time.perf_counter() - start_time)
    errors = compute_differences(*outputs)
    box, score, mask = errors.max(0)
    print(
        f"{title}, {modality} {frame.size[0]}x{frame.size[1]}: "
        f"{is_within_tolerance(errors).sum()} of {len(errors)} agree; at most "
        f"{box:.4f} px, {score:.6f} of score and {mask:.2%} of a mask apart; "
        f"{seconds[0]:.1f} s, and mmdet {seconds[1]:.1f} s"
    )
    return is_within_tolerance(errors).all() and len(outputs[0].boxes) == len(errors) > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", help="a Swin-T checkpoint to use instead of seeded weights")
    parser.add_argument(
        "--write-expected", action="store_true", help="rewrite the outputs that the test suite compares with"
    )
    arguments = parser.parse_args()
    passed = True
    for name, (depths, config) in list(MODELS.items())[: 1 if arguments.checkpoint else None]:
        with tempfile.TemporaryDirectory() as directory:
            checkpoint = arguments.checkpoint or save_checkpoint(
                Path(directory, "seeded.pth"), create_seeded_state(depths)
            )
            pipelines = Pipeline(model=checkpoint), Pipeline(model=checkpoint, mmdet_config=CONFIGS / config)
        if arguments.write_expected and not arguments.checkpoint and name == "Swin-T":
            write_expected_arrays(predict_arrays(pipelines[1], create_seeded_frame(), Modality.RGB))
        for seed, (modality, size) in enumerate(CASES[name]):
            passed &= compare_outputs(
                name, pipelines, render_random_view(np.random.default_rng(seed), size).frame, modality
            )
    print(f"The result {'matches' if passed else 'DIFFERS FROM'} mmdet {mmdet.__version__}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
