"""`yonod eval`."""

import argparse

from yonod_ros.cli.options import (
    MODALITY_NAMES,
    MODEL_SETTINGS,
    add_modality_option,
    add_overwrite_option,
    add_setting_options,
    get_setting_overrides,
    parse_fraction,
)
from yonod_ros.core.outputs import validate_output_directory
from yonod_ros.core.resources import expand_user_path
from yonod_ros.data.color_faults import COLOR_FAULT_NAMES
from yonod_ros.data.datasets import SPLITS

SUMMARY = "Measure a model's accuracy on a labeled dataset."
DEFAULT_LIGHT_LEVELS = (1, 0.5, 0.25, 0.12, 0.06, 0.03, 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", type=expand_user_path, help="a COCO file, a directory that holds one, or SUN RGB-D's directory"
    )
    parser.add_argument("--split", type=str.lower, choices=SPLITS, help="default: val, or else test")
    parser.add_argument("--out", type=expand_user_path, required=True, metavar="DIR")
    add_overwrite_option(parser, "an earlier evaluation's files")
    add_modality_option(
        parser, (*MODALITY_NAMES, "auto"), "default: rgb, dhs and cppm. auto adds a sweep of light levels to them"
    )
    default_levels = " ".join(map(str, DEFAULT_LIGHT_LEVELS))
    parser.add_argument(
        "--light",
        type=parse_fraction,
        nargs="+",
        metavar="FRACTION",
        help=f"the light levels for auto (default: {default_levels})",
    )
    parser.add_argument(
        "--color-fault",
        type=str.lower,
        choices=(*COLOR_FAULT_NAMES, "all"),
        nargs="+",
        action="extend",
        default=[],
        metavar="FAULT",
        help=f"also score auto with each of these simulated faults: all, or any of {', '.join(COLOR_FAULT_NAMES)}",
    )
    parser.add_argument(
        "--group",
        type=_parse_group,
        action="append",
        default=[],
        metavar="NAME=CLASS,...",
        help="also score these classes together",
    )
    add_setting_options(parser, (*MODEL_SETTINGS, "day_modality", "dark_luma", "light_luma"))


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.cli.printing import print_scores, print_table
    from yonod_ros.data.datasets.coco import UNSPLIT
    from yonod_ros.data.datasets.loading import open_dataset
    from yonod_ros.evaluation.evaluate import EVALUATION_OUTPUTS, EVALUATION_REPORT_FILE, evaluate_dataset
    from yonod_ros.evaluation.evaluator import Evaluator
    from yonod_ros.evaluation.tables import AUTO, format_condition_rows, format_interval, select_headline_group
    from yonod_ros.pipeline.pipeline import Pipeline

    dataset = open_dataset(arguments.dataset, [arguments.split] if arguments.split else ["val", "test", UNSPLIT])
    output = validate_output_directory(
        arguments.out, EVALUATION_OUTPUTS, overwrite=arguments.overwrite, inputs=dataset.files
    )
    modality_names = arguments.modality or []
    light_levels = arguments.light or (DEFAULT_LIGHT_LEVELS if AUTO in modality_names else ())
    color_faults = [name for name in COLOR_FAULT_NAMES if {name, "all"} & {*arguments.color_fault}]
    if color_faults and not light_levels:
        light_levels = (1,)
    evaluator = Evaluator(Pipeline(**get_setting_overrides(arguments)), dataset, arguments.group)
    metrics = evaluate_dataset(
        evaluator, [name for name in modality_names if name != AUTO], light_levels, color_faults, output
    )
    print(f"{dataset.name}, {len(dataset)} frames")
    print_scores(metrics)
    group = select_headline_group(
        {name: cells for scores in metrics.values() for name, cells in scores["groups"].items()}
    )
    intervals = (f"{name} {format_interval(scores, group)}" for name, scores in metrics.items())
    print(f"95% intervals of {group}: {', '.join(intervals)}")
    if AUTO in metrics:
        print(f"\nmAP50 of {group}")
        for conditions in filter(None, (metrics[AUTO]["light"], metrics[AUTO]["color_faults"])):
            print_table(format_condition_rows(conditions, group))
    print(f"Wrote {output.path / EVALUATION_REPORT_FILE}")


def _parse_group(text: str) -> tuple[str, list[str]]:
    name, _, members = text.partition("=")
    if not (name.strip() and (classes := [part.strip() for part in members.split(",") if part.strip()])):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=CLASS,..., such as seats=chair,sofa")
    return name.strip(), classes
