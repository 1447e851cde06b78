"""rclpy's message classes, by name."""

import functools
import importlib
from typing import Any

from yonod_ros.messages.types import Message


@functools.cache
def get_message_class(type_name: str) -> Any:
    module, _, name = type_name.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def create_rclpy_message(type_name: str, /, **fields: Any) -> Message:
    """The `MessageFactory` for the node: return an rclpy message of `type_name` with `fields`."""
    return get_message_class(type_name)(**fields)
