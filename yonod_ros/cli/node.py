"""`yonod node`."""

import argparse
import signal
import threading
from collections.abc import Sequence

from yonod_ros.core.errors import InputError
from yonod_ros.core.process import enable_memory_reuse, limit_malloc_arenas

SUMMARY = "Run the ROS 2 node."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "yonod node [--ros-args -p NAME:=VALUE -r FROM:=TO --params-file FILE ...]"


def run_with_ros_arguments(ros_arguments: Sequence[str]) -> int:
    """Run the node until SIGINT or SIGTERM, and return its exit status."""
    if ros_arguments and ros_arguments[0] != "--ros-args":
        raise InputError(
            f"the node takes only ROS arguments, as in --ros-args -p modality:=dhs; got {ros_arguments[0]}"
        )
    stop_requested = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # before the slow imports, so that Ctrl-C is always clean
        signal.signal(signal_number, lambda *_: stop_requested.set())
    enable_memory_reuse()
    limit_malloc_arenas()
    from yonod_ros.ros.node import run_node

    return 0 if stop_requested.is_set() else run_node(ros_arguments, stop_requested)
