"""`yonod encode`."""

import argparse

from yonod_ros.cli.options import (
    MODALITY_NAMES,
    add_frame_options,
    add_overwrite_option,
    add_setting_options,
    get_setting_overrides,
)
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import Settings

SUMMARY = "Save the image that the network would receive."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_frame_options(parser)
    parser.add_argument("--modality", type=str.lower, choices=MODALITY_NAMES, required=True)
    parser.add_argument(
        "--recipe",
        type=str.lower,
        choices=("model", "paper"),
        default="model",
        help="the paper's keeps the source's size",
    )
    parser.add_argument("--out", type=expand_user_path, required=True, metavar="PNG")
    add_overwrite_option(parser, "the image that --out names")
    add_setting_options(parser, ("model", "checkpoint_labels", "depth_units_per_metre"))


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.inputs import read_frame
    from yonod_ros.core.frame import Modality
    from yonod_ros.core.geometry.view import create_view
    from yonod_ros.core.image_files import write_rgb
    from yonod_ros.core.model_spec import PAPER_ENCODING
    from yonod_ros.encoding.encoder import Encoder, convert_to_array
    from yonod_ros.encoding.letterbox import select_other_input_size
    from yonod_ros.inference.architectures import get_architecture
    from yonod_ros.inference.loading import open_bundle
    from yonod_ros.pipeline.roll import select_roll_degrees
    from yonod_ros.sensors.config import SensorConfig
    from yonod_ros.sensors.gravity import GravityResolver
    from yonod_ros.sensors.plausibility import add_frame_warnings
    from yonod_ros.sensors.warning_registry import WarningRegistry

    settings, frame = Settings().apply_overrides(get_setting_overrides(arguments)), read_frame(arguments)
    frame = frame.apply_depth_units(settings.depth_units_per_metre)
    add_frame_warnings(frame, WarningRegistry())
    gravity = GravityResolver().resolve_for_detection(frame, SensorConfig.from_settings(settings).gravity)
    frame, modality = frame.replace_up(gravity.up), Modality(arguments.modality)
    if arguments.recipe == "paper":
        encoder = Encoder(PAPER_ENCODING)
    else:
        spec = open_bundle(settings.model, settings.checkpoint_labels).spec
        if view := create_view(frame, select_roll_degrees(frame.up)):
            frame = view.transform_frame(frame)
        if size := get_architecture(spec).get_encoded_size(spec):
            size = select_other_input_size(size, frame.size, bool(view and not view.is_exact)) or size
        encoder = Encoder(spec.recipe, size)
    image, _ = encoder.encode_frame(frame, modality)
    write_rgb(arguments.out, convert_to_array(image))
