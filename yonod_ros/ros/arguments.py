"""Adapts ROS command-line arguments, as users type them, to what rclpy accepts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from yonod_ros.core.files import read_text

_INTEGER = re.compile(r"[-+]?\d+")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def normalize_numeric_lists(arguments: Sequence[str], directory: Path) -> Iterator[str]:
    """Yield `arguments` with mixed lists such as [0, -0.94] made all floats, which ROS requires.

    A parameter file that has such a list is copied to `directory`.
    """
    for index, (option, argument) in enumerate(zip(["", *arguments], arguments, strict=False)):
        if option in ("-p", "--param"):
            name, separator, value = argument.partition(":=")
            yield name + separator + _promote_integers(value)
        elif option == "--params-file" and (promoted := _promote_integers(text := read_text(Path(argument)))) != text:
            (copy := directory / f"{index}-{Path(argument).name}").write_text(promoted, encoding="utf-8")
            yield str(copy)
        else:
            yield argument


def _promote_integers(text: str) -> str:
    try:
        events = list(yaml.parse(text))
    except yaml.YAMLError:
        return text  # for ROS to explain
    ends: list[int] = []
    items: list[yaml.ScalarEvent] = []
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            items.append(event)
            continue
        if isinstance(event, yaml.SequenceEndEvent) and all(
            not (item.style or item.tag) and _NUMBER.fullmatch(item.value) for item in items
        ):
            integer_ends = [item.end_mark.index for item in items if item.end_mark and _INTEGER.fullmatch(item.value)]
            ends += integer_ends if len(integer_ends) < len(items) else []
        items = []
    return ".0".join(text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
