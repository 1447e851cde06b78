"""The options and value parsers that several commands share. Options that are settings derive from `Settings`."""

import argparse
import contextlib
import math
import typing
from collections.abc import Iterable
from typing import Any

from yonod_ros.core.errors import create_unknown_name_error
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.settings import NODE_ONLY_PARAMETERS, PARAMETER_SPECS, PARAMETER_TYPES, InferenceConfig, Settings
from yonod_ros.data.color_faults import COLOR_FAULT_NAMES
from yonod_ros.messages.input_topics import TOPIC_OPTIONS

MODEL_SETTINGS = InferenceConfig._fields
STREAM_SETTINGS = tuple(name for name in PARAMETER_SPECS if name not in NODE_ONLY_PARAMETERS)
MODALITY_NAMES = tuple(name for name in PARAMETER_SPECS["modality"].choices if name != "auto")


def get_setting_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the settings that the user passed as options, by name."""
    return {
        name.removeprefix("setting_"): value for name, value in vars(arguments).items() if name.startswith("setting_")
    }


def add_setting_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    group, defaults = parser.add_argument_group("settings"), Settings()
    for name in names:
        spec, default = PARAMETER_SPECS[name], getattr(defaults, name)
        group.add_argument(
            f"--{name.replace('_', '-')}",
            dest=f"setting_{name}",
            default=argparse.SUPPRESS,
            nargs="+" if typing.get_origin(PARAMETER_TYPES[name]) is tuple else None,
            metavar=f"{{{','.join(spec.choices)}}}" if spec.choices else "VALUE",
            help=spec.description + (f" Default: {default}." if default not in ("", ()) else ""),
        )


def add_size_option(parser: argparse.ArgumentParser, text: str) -> None:
    options: dict[str, Any] = {
        "type": parse_positive_integer,
        "nargs": 2,
        "default": (640, 480),
        "metavar": ("WIDTH", "HEIGHT"),
    }
    parser.add_argument("--size", help=f"{text} (default: 640 480)", **options)


def add_modality_option(parser: argparse.ArgumentParser, choices: tuple[str, ...], text: str) -> None:
    parser.add_argument("--modality", type=str.lower, choices=choices, nargs="+", action="extend", help=text)


def add_frame_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rgb", type=expand_user_path, metavar="FILE")
    parser.add_argument(
        "--depth",
        type=expand_user_path,
        metavar="FILE",
        help="aligned with color; 16-bit is millimeters, float is meters",
    )
    parser.add_argument("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="needed with depth")
    parser.add_argument(
        "--up",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="in the optical frame (default: estimated from depth)",
    )


def add_source_options(parser: argparse.ArgumentParser, settings: Iterable[str]) -> None:
    parser.add_argument(
        "--params", "--params-file", type=expand_user_path, metavar="YAML", help="the node's parameter file"
    )
    topics = parser.add_argument_group(
        "topics", "Needed only where there are several candidates. 'none' leaves one out."
    )
    for input_topic, option in TOPIC_OPTIONS.items():
        topics.add_argument(option, dest=f"topic_{input_topic.name}", metavar="TOPIC")
    add_setting_options(parser, settings)


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    faults = parser.add_argument_group(
        "faults", "In seconds from the start; either end may be left out. Each can be repeated."
    )
    for option, text in (
        ("--dark", "turn the lights off"),
        ("--drop-rgb", "unplug color"),
        ("--drop-depth", "unplug depth"),
    ):
        faults.add_argument(option, type=_parse_time_span, action="append", default=[], metavar="FROM:TO", help=text)
    faults.add_argument(
        "--light",
        type=parse_fraction,
        default=0.03,
        help="the fraction of the light that --dark leaves (default: 0.03)",
    )
    faults.add_argument(
        "--color-fault",
        type=_parse_color_fault,
        action="append",
        default=[],
        metavar="FAULT[=FROM:TO]",
        help=f"make color useless without making it black: {', '.join(COLOR_FAULT_NAMES)}",
    )
    add_source_options(parser, STREAM_SETTINGS)


def _parse_time_span(text: str) -> tuple[float, float]:
    try:
        start, end = (float(part or default) for part, default in zip(text.split(":"), (0, math.inf), strict=True))
    except ValueError:
        start = end = 0.0
    if not 0 <= start < end:
        raise argparse.ArgumentTypeError(f"'{text}' is not FROM:TO in seconds, such as 5:10 or 5:")
    return start, end


def _parse_color_fault(text: str) -> tuple[str, tuple[float, float]]:
    name, _, span = text.lower().partition("=")
    if name not in COLOR_FAULT_NAMES:
        raise argparse.ArgumentTypeError(str(create_unknown_name_error("fault", name, COLOR_FAULT_NAMES)))
    return name, _parse_time_span(span or ":")


def parse_fraction(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not from 0 to 1")


def parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not an integer above 0")
    return int(text)


def add_overwrite_option(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("--overwrite", action="store_true", help=f"replace {description}")
