"""Makes the privacy switch fail closed.

ROS silently ignores a parameter that is misspelled or in the wrong section. For `rgb_enabled: false` that would mean
reading color, so every parameter source is searched for such a request, and one that had no effect is an error.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from yonod_ros.core.errors import InputError, find_closest_name, summarize_error
from yonod_ros.core.files import MAX_NESTING_DEPTH, read_text
from yonod_ros.core.node_settings import INHERIT, NodeSettings
from yonod_ros.core.settings import NODE_NAME

PRIVACY_PARAMETER = "rgb_enabled"
PARAMETERS_SECTION = "ros__parameters"
MIN_NAME_SIMILARITY = 0.85  # rbg_enabled and rgb_enable reach it, and gps_enabled does not
_TRUE_VALUES = ("true", "yes", "on", "y", "1")
_FALSE_VALUES = ("false", "no", "off", "n", "0")
_COLOR = "(rgb|colou?r)(images?|camera|stream)?"
_ENABLING_NAME = re.compile(rf"(is|use|allow|enabled?)?{_COLOR}(enabled?|on|allowed)?")
_DISABLING_NAME = re.compile(rf"(disabled?|no){_COLOR}|{_COLOR}(disabled?|off)|privacy(mode|enabled|switch)?")
_OTHER_SENSOR_NAME = re.compile("(rgbd|ir)_", re.IGNORECASE)  # as similar as a misspelling
_ASSIGNMENT = re.compile(r"([\w.-]+)\s*[:=]+\s*(\w+)")


class ParameterEntry(NamedTuple):
    """One assignment as the user wrote it, whether or not ROS applies it."""

    source: str  # a file, or a command-line argument
    source_index: int  # later sources override earlier ones
    section: str | None  # a node name that may have wildcards; None if ROS does not read it as a parameter
    name: str
    value: str
    is_argument: bool = False


def list_file_entries(path: Path, source_index: int = 0) -> list[ParameterEntry]:
    """Return every scalar assignment in the parameter file `path`, including repeated and misplaced ones."""
    text = read_text(path)
    try:
        assignments = list(_iterate_assignments(text))
    except yaml.YAMLError as error:
        if PRIVACY_PARAMETER in text:
            raise InputError(f"{path}: not valid YAML: {summarize_error(error)}") from error
        return []  # ROS reports it
    entries = []
    for keys, value in assignments:
        split = keys.index(PARAMETERS_SECTION) if PARAMETERS_SECTION in keys else None
        section = "/" + "/".join(key.strip("/") for key in keys[:split]) if split else None
        entries.append(
            ParameterEntry(str(path), source_index, section, ".".join(keys[split + 1 :] if split else keys), value)
        )
    return entries


def list_argument_entries(arguments: Sequence[str]) -> list[ParameterEntry]:
    """Return every assignment in the ROS command-line `arguments`, and in the parameter files that they name."""
    entries = []
    for index, (option, argument) in enumerate(itertools.pairwise(["", *arguments])):
        if option == "--params-file":
            entries += list_file_entries(Path(argument), index)
        elif ":=" in argument:
            target, _, value = argument.partition(":=")
            node_name, _, name = target.rpartition(":")
            section = f"/{node_name.lstrip('/') or '**'}" if option in ("-p", "--param") else None
            entries.append(ParameterEntry(argument, index, section, name, value.strip("'\""), is_argument=True))
    return entries


def matches_node_name(section: str, node_name: str) -> bool:
    """Return whether ROS applies `section` to the fully qualified `node_name`."""
    wildcards = {"*": "/[^/]+", "**": "(/[^/]+)*"}
    pattern = "".join(wildcards.get(token, f"/{re.escape(token)}") for token in section.strip("/").split("/"))
    return re.fullmatch(pattern, node_name) is not None


def validate_privacy_requests(
    entries: Sequence[ParameterEntry], is_applied_section: Callable[[str], bool], settings: NodeSettings, node_name: str
) -> None:
    """Raise an `InputError` if one of `entries` asks to disable color, and `settings` leave it enabled.

    Args:
        entries: The assignments in all parameter sources.
        is_applied_section: Whether a section applies to this node.
        settings: The settings that resulted from those sources.
        node_name: The node's name, for the message.
    """
    cameras = settings.get_settings_by_camera()
    applied = [entry for entry in entries if entry.section and is_applied_section(entry.section)]
    for request in filter(requests_privacy, entries):
        camera_name = request.name.partition(".")[0]
        affected = [cameras[camera_name]] if camera_name in cameras else cameras.values()
        if not any(camera.rgb_enabled for camera in affected):
            continue
        if request in applied:
            if any(_is_overridden_by(request, entry) for entry in applied):
                continue
            problem = f"it is not a parameter of {node_name}, or another entry cancels it"
        elif request.section is None:
            problem = f"it is not under '{PARAMETERS_SECTION}' of a node, or lacks -p"
        elif _is_for_another_node(request, applied):
            continue
        else:
            problem = f"'{request.section}' does not match the node {node_name}"
        raise InputError(
            f"{request.source}: '{request.name}: {request.value}' asks for privacy, but would be ignored: {problem}. "
            f"Write '{PRIVACY_PARAMETER}: false' under '/**' and '{PARAMETERS_SECTION}'. "
            f"If it is meant for another node, write '{PRIVACY_PARAMETER}: true' in a section that names this node"
        )


def requests_privacy(entry: ParameterEntry) -> bool:
    """Return whether `entry` asks to disable color, in any plausible spelling."""
    value, parts = entry.value.strip().lower(), entry.name.split(".")
    if _resembles_privacy_parameter(entry):
        return value not in (*_TRUE_VALUES, INHERIT)
    names = [re.sub("[^a-z]", "", "".join(parts[-count:]).lower()) for count in (1, 2)]
    pattern = _ENABLING_NAME if value in _FALSE_VALUES else _DISABLING_NAME
    if value.isdigit():  # in marker.color: 0, it is not a boolean
        names = [name for name in names if not re.fullmatch(_COLOR, name)]
    return value in (*_TRUE_VALUES, *_FALSE_VALUES) and any(map(pattern.fullmatch, names))


def _resembles_privacy_parameter(entry: ParameterEntry) -> bool:
    return any(
        find_closest_name(part, [PRIVACY_PARAMETER], MIN_NAME_SIMILARITY) and not _OTHER_SENSOR_NAME.match(part)
        for part in entry.name.split(".")
    )


def _is_specific(entry: ParameterEntry) -> bool:
    return bool((entry.section or "").strip("/*"))


def _is_overridden_by(request: ParameterEntry, entry: ParameterEntry) -> bool:
    """A later source, or a more specific section, may enable color again on purpose. A file overrides no argument."""
    if request.is_argument and not entry.is_argument:
        return False
    has_priority = (entry.source_index, _is_specific(entry)) > (request.source_index, _is_specific(request))
    return has_priority and entry.name == request.name and not requests_privacy(entry)


def _is_for_another_node(request: ParameterEntry, applied: Sequence[ParameterEntry]) -> bool:
    """It is, if color is enabled for this node explicitly, or if it is a parameter of a camera driver."""
    explicit_entries = (entry for entry in applied if entry.is_argument or _is_specific(entry))
    if any(entry.name == PRIVACY_PARAMETER and not requests_privacy(entry) for entry in explicit_entries):
        return True
    return not (_resembles_privacy_parameter(request) or NODE_NAME in (request.section or "").rpartition("/")[2])


def _iterate_assignments(text: str) -> Iterator[tuple[list[str], str]]:
    """Yield the key path and the value of each scalar. Parser events keep repeated keys, and need no recursion."""
    stack: list[tuple[bool, list[str]]] = []  # for each open collection: whether it is a mapping, and its key path
    key: str | None = None
    for event in yaml.parse(text):
        is_mapping, keys = stack[-1] if stack else (False, [])
        path = keys if key is None else [*keys, key]
        if isinstance(event, yaml.ScalarEvent):
            if is_mapping and key is None:
                key = event.value
                continue
            yield path, event.value
            if assignment := _ASSIGNMENT.fullmatch(event.value):  # rgb_enabled:false, without a space, is one scalar
                yield [assignment[1]], assignment[2]
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append((isinstance(event, yaml.MappingStartEvent), path))
            if len(stack) > MAX_NESTING_DEPTH:
                raise InputError(f"a parameter file's nesting depth is above the limit of {MAX_NESTING_DEPTH}")
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        key = None
