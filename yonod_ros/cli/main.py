"""The entry points, the top-level parser, and the handling of errors, signals and log messages."""

import argparse
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, override

from yonod_ros import __version__
from yonod_ros.cli import adapt, bench, demo, detect, encode, export, node, replay, train
from yonod_ros.cli import eval as eval_command
from yonod_ros.core.errors import MISSPELLING_SIMILARITY, InputError, create_unknown_name_error, find_closest_name
from yonod_ros.core.extras import MissingExtraError
from yonod_ros.core.process import enable_memory_reuse

USAGE_ERROR_STATUS = 2
INTERRUPTED_STATUS = 130
TRAINING_PACKAGES = ("huggingface_hub", "scipy", "shapely", "timm", "torch", "torchvision")
COMMANDS = (demo, replay, detect, encode, eval_command, train, adapt, export, bench)


class _SuggestingParser(argparse.ArgumentParser):
    """Suggests the closest command, choice or option."""

    @override
    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise argparse.ArgumentError(action, str(create_unknown_name_error("choice", value, action.choices)))

    @override
    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        namespace, unknown = super().parse_known_args(*arguments, **options)
        for option in (argument.partition("=")[0] for argument in unknown if argument.startswith("--")):
            if find_closest_name(option, self._option_string_actions, MISSPELLING_SIMILARITY):
                self.error(str(create_unknown_name_error("option", option, self._option_string_actions)))
        return namespace, unknown


class _StderrHandler(logging.Handler):
    @override
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # its `write` keeps a progress bar intact

        level = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(f"yonod: {level}{record.getMessage()}", file=sys.stderr)


def build_parser() -> argparse.ArgumentParser:
    parser = _SuggestingParser(prog="yonod", description="One object detector for color, depth and a mix of both.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    node.add_arguments(subparsers.add_parser("node", help=node.SUMMARY, description=node.SUMMARY))
    for module in COMMANDS:
        subparser = subparsers.add_parser(
            module.__name__.rpartition(".")[2], help=module.SUMMARY, description=module.SUMMARY
        )
        subparser.set_defaults(run_command=module.run_command)
        module.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (by default the process's), and return the exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        if argv[:1] == ["node"] and argv[1:2] not in (["-h"], ["--help"]):  # ROS parses its own arguments
            return node.run_with_ros_arguments(argv[1:])
        arguments = build_parser().parse_args(argv)
        enable_memory_reuse(include_large_blocks=arguments.command == "train")
        with _log_to_stderr(), _raise_interrupt_on_signals():
            arguments.run_command(arguments)
    except (InputError, OSError) as error:
        return _report_error(str(error))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in TRAINING_PACKAGES:
            return _report_error(str(MissingExtraError.from_package(package, "train")))
        if not (package in ("rclpy", "rcl_interfaces", "builtin_interfaces") or package.endswith("_msgs")):
            raise
        return _report_error(
            f"this needs ROS 2, and {error.name} is missing: source your ROS installation, or run `make setup`"
        )
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    return 0


def detector_node() -> int:
    """The entry point of `ros2 run yonod_ros detector_node`."""
    return main(["node", *sys.argv[1:]])


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("yonod_ros"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _raise_interrupt_on_signals() -> Iterator[None]:
    """Treat `kill` and a closed terminal as Ctrl-C, so that outputs are finished and temporary files deleted."""
    with ExitStack() as stack:
        for signal_number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(signal_number) is signal.SIG_DFL:  # nohup ignores SIGHUP
                stack.callback(signal.signal, signal_number, signal.signal(signal_number, signal.default_int_handler))
        yield


def _report_error(message: str) -> int:
    print(f"yonod: error: {message}", file=sys.stderr)
    return USAGE_ERROR_STATUS
