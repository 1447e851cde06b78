"""`yonod detect`."""

import argparse
import json

from yonod_ros.cli.options import (
    MODEL_SETTINGS,
    add_frame_options,
    add_overwrite_option,
    add_setting_options,
    get_setting_overrides,
)
from yonod_ros.core.errors import InputError
from yonod_ros.core.resources import expand_user_path

SUMMARY = "Detect objects in one frame."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_frame_options(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--out", type=expand_user_path, metavar="PNG", help="save the image with its boxes")
    add_overwrite_option(parser, "the image that --out names")
    add_setting_options(
        parser,
        (
            "modality",
            *MODEL_SETTINGS,
            "score_threshold",
            "classes",
            "masks",
            "boxes_3d",
            "tracking",
            "depth_units_per_metre",
        ),
    )


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.inputs import read_frame
    from yonod_ros.core.frame import Modality
    from yonod_ros.core.image_files import write_rgb
    from yonod_ros.pipeline.pipeline import Pipeline
    from yonod_ros.visualization.drawing import draw_result

    frame = read_frame(arguments)
    pipeline = Pipeline(**get_setting_overrides(arguments))
    result = pipeline(frame)
    if result.modality is Modality.NONE and pipeline.settings.modality != "auto":
        raise InputError(result.reason)
    if arguments.out:
        write_rgb(arguments.out, draw_result(frame, result))
    if arguments.json:
        print(json.dumps(result.to_json()))
        return
    print(f"{result.modality} ({result.reason}): {len(result.detections)} found")
    for detection in result.detections:
        box = " ".join(f"{coordinate:5.0f}" for coordinate in detection.box)
        position = "   at {:.2f} {:.2f} {:.2f} m".format(*detection.box_3d.center) if detection.box_3d else ""
        print(f"  {detection.label:<18}{detection.score:.2f}  {box}{position}")
