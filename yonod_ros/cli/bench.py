"""`yonod bench`."""

import argparse
import json

from yonod_ros.cli.options import (
    MODALITY_NAMES,
    MODEL_SETTINGS,
    add_modality_option,
    add_setting_options,
    add_size_option,
    get_setting_overrides,
    parse_positive_integer,
)

SUMMARY = "Time whole frames, from messages to result."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_size_option(parser, "of the frames")
    parser.add_argument("--frames", type=parse_positive_integer, default=300)
    parser.add_argument("--native-depth", action="store_true", help="include registration of depth to color")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_modality_option(parser, MODALITY_NAMES, "default: all three")
    add_setting_options(parser, MODEL_SETTINGS)


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.printing import print_table
    from yonod_ros.core.frame import Modality, validate_image_size
    from yonod_ros.evaluation.latency import measure_latency
    from yonod_ros.pipeline.pipeline import Pipeline

    width, height = arguments.size
    validate_image_size(width, height, "image")
    pipeline = Pipeline(**get_setting_overrides(arguments))
    modalities = [Modality(name) for name in dict.fromkeys(arguments.modality or MODALITY_NAMES)]
    timings = measure_latency(pipeline, modalities, (width, height), arguments.frames, arguments.native_depth)
    if arguments.json:
        print(json.dumps(timings))
        return
    print(f"{pipeline.detector}, simulated {width}x{height} frames, messages to result")
    rows = ([name, *(f"{ms:.1f}" for ms in row.values())] for name, row in timings.items())
    print_table([["ms", "p50", "p99", "outside the network"], *rows])
