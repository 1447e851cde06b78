"""The settings as ROS parameters."""

import array
from collections.abc import Iterable, Sequence
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from yonod_ros.core.node_settings import INHERIT, PER_CAMERA_PARAMETERS, NodeSettings, is_camera_parameter
from yonod_ros.core.parameter_file import describe_unused_parameters
from yonod_ros.core.privacy import ParameterEntry, matches_node_name, validate_privacy_requests
from yonod_ros.core.settings import PARAMETER_SPECS, PARAMETER_TYPES, ParameterSpec, Settings


def declare_settings(node: Node, entries: Sequence[ParameterEntry]) -> NodeSettings:
    """Declare every setting as a parameter of `node`, and return the values that it was started with.

    Raises:
        InputError: A value is invalid, or one of `entries` asks for privacy and ROS has ignored it.
    """
    overrides = node._parameter_overrides  # rclpy has no public way to see those that are not declared
    # An empty list in a parameter file arrives as no value at all.
    values = {name: value for name, value in get_parameter_values(overrides.values()).items() if value is not None}
    settings = NodeSettings(Settings()).apply_overrides(values)
    node_name = node.get_fully_qualified_name()
    validate_privacy_requests(entries, lambda section: matches_node_name(section, node_name), settings, node_name)
    unused = [
        name for name in overrides if name not in PARAMETER_SPECS and not is_camera_parameter(name, settings.common)
    ]
    unknown_camera_names = [name for name in unused if name.partition(".")[2] in PER_CAMERA_PARAMETERS]
    notes = [
        f"ignored: {name}, as '{name.partition('.')[0]}' is not among the cameras" for name in unknown_camera_names
    ]
    for note in notes + describe_unused_parameters(name for name in unused if name not in unknown_camera_names):
        node.get_logger().warning(note)
    declared = {name: getattr(settings.common, name) for name in PARAMETER_SPECS}
    for camera in settings.common.cameras:
        for name in PER_CAMERA_PARAMETERS:
            declared[f"{camera}.{name}"] = settings.camera_overrides.get(f"{camera}.{name}", INHERIT)
    for name, value in declared.items():
        setting = name.rpartition(".")[2]
        value = list(value) if isinstance(value, tuple) else value
        node.declare_parameter(name, value, _create_descriptor(setting, PARAMETER_SPECS[setting]), ignore_override=True)
    return settings


def get_parameter_values(parameters: Iterable[Parameter]) -> dict[str, Any]:
    values = {parameter.name: parameter.value for parameter in parameters}
    return {name: list(value) if isinstance(value, array.array) else value for name, value in values.items()}


def _create_descriptor(name: str, spec: ParameterSpec) -> ParameterDescriptor:
    # Settings checks the type, and takes 1 for 1.0 where ROS would refuse it.
    descriptor = ParameterDescriptor(description=spec.description, read_only=spec.read_only, dynamic_typing=True)
    if spec.choices:
        descriptor.additional_constraints = f"One of: {', '.join(spec.choices)}"
    elif spec.limits and PARAMETER_TYPES[name] is int:
        descriptor.integer_range = [IntegerRange(from_value=int(spec.limits[0]), to_value=int(spec.limits[1]), step=1)]
    elif spec.limits:
        descriptor.floating_point_range = [FloatingPointRange(from_value=spec.limits[0], to_value=spec.limits[1])]
    return descriptor
