"""`yonod export`."""

import argparse

from yonod_ros.cli.options import (
    MODEL_SETTINGS,
    add_overwrite_option,
    add_setting_options,
    add_size_option,
    get_setting_overrides,
    parse_positive_integer,
)
from yonod_ros.core.errors import InputError
from yonod_ros.core.extras import require_package
from yonod_ros.core.outputs import validate_output_file
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import InferenceConfig, Settings

SUMMARY = "Compile a model ahead of time, calibrate it for int8, or save it as ONNX."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "--out",
        type=expand_user_path,
        metavar="BUNDLE",
        help="write a bundle; with --backend, its compiled model goes in too",
    )
    destination.add_argument("--onnx", type=expand_user_path, metavar="FILE", help="write the network as ONNX instead")
    add_overwrite_option(parser, "the model in --out, or the ONNX file")
    parser.add_argument(
        "--calibrate",
        type=expand_user_path,
        metavar="DATASET",
        help="for int8, on its train split; the cost is measured on val",
    )
    parser.add_argument(
        "--cameras", type=parse_positive_integer, default=1, help="how many the node has; it batches them"
    )
    add_size_option(parser, "of the camera's frames; it matters only to Mask R-CNN")
    add_setting_options(parser, (name for name in MODEL_SETTINGS if name != "mmdet_config"))


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.core.frame import validate_image_size
    from yonod_ros.export.export import ExportProfile, compile_ahead_of_time, export_bundle, export_onnx
    from yonod_ros.inference.loading import open_bundle

    width, height = arguments.size
    validate_image_size(width, height, "image")
    profile = ExportProfile((width, height), arguments.cameras)
    if arguments.out or arguments.onnx:
        require_package("torch", "export")
    if arguments.calibrate and not arguments.out:
        raise InputError("--calibrate needs --out, the bundle to write; it may be the model's own directory")
    config = InferenceConfig.from_settings(Settings().apply_overrides(get_setting_overrides(arguments)))
    bundle = open_bundle(config.model, config.checkpoint_labels, config.requires_cpu or bool(arguments.calibrate))
    if path := arguments.onnx:
        if path.suffix.lower() != ".onnx" or path.is_dir():
            raise InputError(f"{path}: --onnx takes a file whose name ends in .onnx")
        validate_output_file(path, overwrite=arguments.overwrite)
        export_onnx(bundle, config, profile.frame_size, path)
        print(f"Wrote {path}")
    elif arguments.out:
        print(
            *export_bundle(bundle, config, profile, arguments.out, arguments.overwrite, arguments.calibrate), sep="\n"
        )
    else:
        print(compile_ahead_of_time(bundle, config, profile))
