"""Reads the node's parameter file without ROS."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from yonod_ros.core.errors import MISSPELLING_SIMILARITY, InputError, create_unknown_name_error, find_closest_name
from yonod_ros.core.files import annotate_file_errors, read_yaml
from yonod_ros.core.node_settings import NodeSettings
from yonod_ros.core.privacy import (
    PARAMETERS_SECTION,
    PRIVACY_PARAMETER,
    list_file_entries,
    requests_privacy,
    validate_privacy_requests,
)
from yonod_ros.core.settings import NODE_NAME, PARAMETER_SPECS, Settings

logger = logging.getLogger(__name__)

WILDCARDS = ("*", "**")
ROS_BUILTIN_PARAMETERS = ("use_sim_time", "qos_overrides", "start_type_description_service")


def read_parameter_file(path: Path) -> Settings:
    """Return the settings in `path`: its wildcard sections, and then the node's, which may have been renamed."""
    tree = read_yaml(path)
    with annotate_file_errors(path):
        sections = list(_iterate_sections(tree, ""))
    wildcard_sections = [(name, values) for name, values in sections if _get_base_name(name) in WILDCARDS]
    named_sections = [(name, values) for name, values in sections if _get_base_name(name) not in WILDCARDS]
    node_sections = [
        (name, values) for name, values in named_sections if _get_base_name(name) == NODE_NAME or len(sections) == 1
    ]
    node_sections = node_sections or [
        (name, values) for name, values in named_sections if values.keys() & PARAMETER_SPECS.keys()
    ]
    namespaces = [
        (name, values)
        for name, values in wildcard_sections
        if name.strip("/*") and values.keys() & PARAMETER_SPECS.keys()
    ]
    with annotate_file_errors(path):
        if not wildcard_sections and not node_sections:
            raise InputError(f"it has no '{PARAMETERS_SECTION}' under '{NODE_NAME}' or '/**'")
        for candidates in (node_sections, namespaces):
            if len(candidates) > 1:
                raise InputError(
                    f"{' and '.join(name for name, _ in candidates)} could each be the node; keep only one"
                )
        common = {str(key): value for _, values in wildcard_sections for key, value in values.items()}
        overrides = {key: value for key, value in common.items() if key in PARAMETER_SPECS}
        for _, values in node_sections:
            overrides |= {
                str(key): value for key, value in values.items() if not str(key).startswith(ROS_BUILTIN_PARAMETERS)
            }
        if cameras := Settings().apply_overrides({"cameras": overrides.pop("cameras", ())}).cameras:
            logger.warning(
                "%s: a recording is one camera, so the parameters of %s are ignored", path, ", ".join(cameras)
            )
        for note in describe_unused_parameters(
            key for key in common if key not in PARAMETER_SPECS and key.partition(".")[0] not in cameras
        ):
            logger.warning("%s: %s", path, note)
        settings = Settings().apply_overrides(
            {key: overrides[key] for key in overrides if key.partition(".")[0] not in cameras}
        )
    entries, applied_sections = list_file_entries(path), {name for name, _ in wildcard_sections + node_sections}
    if any(requests_privacy(entry) and entry.name.partition(".")[0] in cameras for entry in entries):
        logger.warning("%s: a camera has rgb_enabled false, so color is not read; --rgb-enabled true reads it", path)
        settings = settings.apply_overrides({PRIVACY_PARAMETER: False})
    validate_privacy_requests(entries, applied_sections.__contains__, NodeSettings(settings), NODE_NAME)
    return settings


def describe_unused_parameters(names: Iterable[str]) -> list[str]:
    """Return warnings about the unknown parameter `names`. A wildcard section also holds other nodes' parameters."""
    unused = [name for name in names if not name.startswith(ROS_BUILTIN_PARAMETERS)]
    misspelled = [name for name in unused if find_closest_name(name, PARAMETER_SPECS, MISSPELLING_SIMILARITY)]
    others = [name for name in unused if name not in misspelled]
    notes = [f"ignored: {create_unknown_name_error('parameter', name, PARAMETER_SPECS)}" for name in misspelled]
    return notes + ([f"ignored, as they are not parameters of {NODE_NAME}: {', '.join(others)}"] if others else [])


def _get_base_name(name: str) -> str:
    return name.rpartition("/")[2]


def _iterate_sections(tree: dict[Any, Any], name: str) -> Iterator[tuple[str, dict[Any, Any]]]:
    for key, value in tree.items():
        if key == PARAMETERS_SECTION and isinstance(value, dict | None):
            yield name, value or {}
            continue
        is_namespace = isinstance(value, dict) and any(isinstance(inner, dict) for inner in value.values())
        if (
            not is_namespace
            and key != PARAMETERS_SECTION
            and find_closest_name(str(key), [PARAMETERS_SECTION], MISSPELLING_SIMILARITY)
        ):
            raise create_unknown_name_error("section", str(key), [PARAMETERS_SECTION])
        if isinstance(value, dict):
            yield from _iterate_sections(value, f"{name}/{str(key).strip('/')}")
        elif name and key in PARAMETER_SPECS:
            raise InputError(f"{key} must be indented under '{PARAMETERS_SECTION}'")
