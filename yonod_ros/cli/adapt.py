"""`yonod adapt`."""

import argparse
import logging
from typing import Any

from yonod_ros.cli.options import add_overwrite_option, add_source_options, parse_fraction, parse_positive_integer
from yonod_ros.core.errors import InputError
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import USE_MODEL_THRESHOLD
from yonod_ros.messages.input_topics import InputTopic

logger = logging.getLogger(__name__)

SUMMARY = "Adapt a model to your depth sensor, from a daytime recording without labels."
SENSOR_SETTINGS = (
    "model", "threads", "checkpoint_labels", "camera", "rgb_intrinsics", "depth_intrinsics", "max_skew", "up_source",
    "up", "gravity_frames", "optical_frame", "imu_frame", "depth_units_per_metre",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a bag or a directory of images, with color and depth")
    parser.add_argument("--out", type=expand_user_path, required=True, metavar="BUNDLE")
    add_overwrite_option(parser, "the adapted model in --out")
    parser.add_argument("--teacher", default="yonod-s", metavar="MODEL", help="labels the color (default: yonod-s)")
    parser.add_argument(
        "--teacher-threshold",
        type=parse_fraction,
        default=USE_MODEL_THRESHOLD,
        metavar="SCORE",
        help="default: the teacher's own",
    )
    parser.add_argument("--steps", type=parse_positive_integer, help="default: 6 for each training view, up to 500")
    parser.add_argument(
        "--frames", type=parse_positive_integer, default=600, help="the most views to use (default: 600)"
    )
    parser.add_argument(
        "--keep-dataset", type=expand_user_path, metavar="DIR", help="keep the views and their model-labelled boxes"
    )
    add_source_options(parser, SENSOR_SETTINGS)


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.inputs import open_source
    from yonod_ros.cli.printing import print_table
    from yonod_ros.pipeline.pipeline import Pipeline
    from yonod_ros.training.adaptation.adapt import (
        AdaptationConfig,
        adapt_model,
        validate_adaptation_output,
        validate_dataset_directory,
    )
    from yonod_ros.training.adaptation.rgbd_frames import iterate_rgbd_frames

    validate_dataset_directory(arguments.keep_dataset)
    settings, recording, topics = open_source(arguments)
    if not settings.rgb_enabled:
        raise InputError("the teacher needs color, and rgb_enabled is false")
    if InputTopic.POINTS not in topics and not (InputTopic.RGB in topics and InputTopic.DEPTH in topics):
        raise InputError(f"{recording.name} must have both color and depth")
    # Both run in fp32, as the adapted model will, so that rounding affects neither the labels nor the report.
    common: dict[str, Any] = {"precision": "fp32", "masks": False, "tracking": False}
    # A robot's parameter file may restrict the reported classes. The others must not be trained as background.
    student = Pipeline(settings=settings, classes=(), score_threshold=USE_MODEL_THRESHOLD, **common)
    teacher = Pipeline(
        model=arguments.teacher,
        checkpoint_labels=settings.checkpoint_labels,
        threads=settings.threads,
        score_threshold=arguments.teacher_threshold,
        **common,
    )
    model_directories = [pipeline.detector.bundle.path for pipeline in (student, teacher)]
    output = validate_adaptation_output(
        arguments.out, overwrite=arguments.overwrite, model_directories=model_directories
    )
    config = AdaptationConfig(output, arguments.steps, arguments.frames, arguments.keep_dataset)
    print(f"Adapting {student.detector.bundle.name}, with labels by {teacher.detector.bundle.name}", flush=True)
    report = adapt_model(student, teacher, iterate_rgbd_frames(recording, topics, Pipeline(sharing=student)), config)

    before, after = report["before"], report["after"]
    print("Agreement with {boxes} model-labelled boxes in {frames} held-back frames".format_map(report["held_back"]))
    rows = [
        [name, *(f"{before[name][key]:.1f} -> {scores[key]:.1f}" for key in scores)] for name, scores in after.items()
    ]
    print_table([["", *after["dhs"]], *rows])
    if after["dhs"]["mAP50"] <= before["dhs"]["mAP50"]:
        logger.warning("depth did not improve; keep the old model, or record more rooms")
    print(f"The model is in {output.path}. Nothing uses it until you set model:={output.path.resolve()}")
