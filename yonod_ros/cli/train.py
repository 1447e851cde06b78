"""`yonod train`."""

import argparse

from yonod_ros.core.validation import parse_choice, parse_record

SUMMARY = "Train a model, or resume its training."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a shipped config, such as yonod-n, or a YAML file")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as dataset=DIR out=DIR steps=2000")


def run_command(arguments: argparse.Namespace) -> None:
    from yonod_ros.training.config import load_config_values, parse_train_config
    from yonod_ros.training.fusion.trainer import FusionConfig, train_fusion
    from yonod_ros.training.mixed.depth_training import train_depth_predictor
    from yonod_ros.training.trainer import train_detector

    values = load_config_values(arguments.config, arguments.overrides)
    task = parse_choice(("detector", "fusion", "depth"), values.pop("task", "detector"), "task")
    if task == "fusion":
        train_fusion(parse_record(FusionConfig, values))
    elif task == "depth":
        train_depth_predictor(parse_train_config(values))
    else:
        train_detector(parse_train_config(values))
