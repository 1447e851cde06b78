"""Forwards the package's log records to a node's ROS logger."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import override

from rclpy.node import Node


class RosLogHandler(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        # rclpy binds one severity to each call site, so each needs a line of its own.
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


@contextmanager
def forward_log_to_ros(node: Node) -> Iterator[None]:
    """Within the block, send the package's records of level INFO and above to the logger of `node`."""
    logger, handler = logging.getLogger("yonod_ros"), RosLogHandler(node)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
