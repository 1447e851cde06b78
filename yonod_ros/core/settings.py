"""Every setting, defined once. The ROS parameters, the command-line options and the docs' table derive from this."""

import dataclasses
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from yonod_ros.core.errors import InputError, create_unknown_name_error
from yonod_ros.core.validation import Boolean, Integer, Number, String, parse_choice, parse_value

USE_MODEL_THRESHOLD = -1.0
NODE_NAME = "yonod"
INSTANCES_TOPIC = "instances"
_CAMERA_NAME = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*")
_NAMESPACE = re.compile(rf"(?=.{{0,200}}$)({_CAMERA_NAME.pattern})?(/{_CAMERA_NAME.pattern})*")
_CLASS_THRESHOLD = re.compile(r"(.+?)\s*[=:]\s*(\d*\.?\d+)")
_TIME_RANGE = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)\s*-\s*([01]?\d|2[0-3]):([0-5]\d)")


@dataclass(frozen=True)
class ParameterSpec:
    """The description and constraints of one setting."""

    description: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None  # inclusive
    read_only: bool = False  # the node accepts it only at start


def _declare_parameter(default: Any, description: str, **constraints: Any) -> Any:
    return field(default=default, metadata={"spec": ParameterSpec(description, **constraints)})


@dataclass(frozen=True)
class Settings:
    """The node's parameters, validated on construction. Choices may be in any case, and 1 is accepted for 1.0."""

    model: str = _declare_parameter(
        "auto",
        "yonod-n, yonod-s, a bundle or an mmdetection checkpoint. auto is yonod-s on CUDA, and otherwise yonod-n.",
    )
    checkpoint_labels: str = _declare_parameter(
        "stored", "The labels of an mmdetection checkpoint that stores none.", choices=("stored", "coco", "paper")
    )
    # Read-only, because setting it over the network would execute code in the node.
    mmdet_config: str = _declare_parameter(
        "", "Run the checkpoint in mmdet, with this config. A config is Python, and is executed.", read_only=True
    )
    backend: str = _declare_parameter(
        "auto",
        "The inference runtime. auto selects the fastest that is installed and passes its self-check.",
        choices=("auto", "torch", "openvino", "tensorrt"),
    )
    precision: str = _declare_parameter(
        "auto",
        "auto is fp16 on CUDA, int8 on openvino if the model is calibrated, and otherwise or for Mask R-CNN fp32.",
        choices=("auto", "fp32", "fp16", "int8"),
    )
    threads: int = _declare_parameter(0, "CPU threads for the network. 0 is one per core, up to 4.", limits=(0, 256))
    score_threshold: float = _declare_parameter(
        USE_MODEL_THRESHOLD, "The lowest score that is reported. Below 0 is the model's default.", limits=(-1.0, 1.0)
    )
    class_thresholds: tuple[str, ...] = _declare_parameter(
        (), "Score thresholds of single classes, such as person=0.25. They replace score_threshold."
    )
    classes: tuple[str, ...] = _declare_parameter((), "The labels to report. Empty is all of them.")
    masks: bool = _declare_parameter(True, "Compute instance masks, if the model has a mask head.")
    boxes_3d: bool = _declare_parameter(True, "Fit a 3D box to each detection, where there is depth.")
    target_frame: str = _declare_parameter(
        "", "The TF frame of detections_3d and markers. Empty is the camera's optical frame."
    )
    tracking: bool = _declare_parameter(True, "Give each object an id that it keeps from frame to frame.")
    track_timeout: float = _declare_parameter(
        2.0, "Seconds for which an undetected object keeps its id.", limits=(0.0, 60.0)
    )
    draw_boxes_3d: bool = _declare_parameter(False, "Draw 3D boxes in debug/image and in videos.")
    map_frame: str = _declare_parameter(
        "", "The fixed TF frame of the object map, such as map. Empty disables the map.", read_only=True
    )
    map_file: str = _declare_parameter(
        "", "A file that keeps the map. It is loaded at start if it exists, and saved atomically.", read_only=True
    )

    share_instances: bool = _declare_parameter(False, "Publish instances, for a robot to fuse.", read_only=True)
    peers: tuple[str, ...] = _declare_parameter(
        (), "The namespaces, such as /wall, whose instances are fused into detections_fused.", read_only=True
    )
    fusion: str = _declare_parameter(
        "learned",
        "The fusion method. learned requires the same fusion weights on the peer, and otherwise uses late.",
        choices=("learned", "late"),
    )
    peer_timeout: float = _declare_parameter(
        0.5, "Seconds after which a peer's instances are too old.", limits=(0.01, 60.0)
    )

    modality: str = _declare_parameter(
        "auto",
        "The detector's input. Any value except auto is forced and never falls back.",
        choices=("auto", "rgb", "dhs", "cppm"),
    )
    day_modality: str = _declare_parameter(
        "cppm", "The modality that auto selects by day when both sensors work.", choices=("cppm", "rgb", "dhs")
    )
    rgb_enabled: bool = _declare_parameter(True, "The privacy switch. When false, no color is subscribed to or read.")
    colorless_points: bool = _declare_parameter(
        False, "The cloud on points has no color, so the node may subscribe to it while rgb_enabled is false."
    )
    night_source: str = _declare_parameter(
        "brightness", "The signal that determines night.", choices=("brightness", "illuminance", "schedule")
    )
    dark_luma: float = _declare_parameter(6.5, "Night begins below this mean image brightness.", limits=(0.0, 255.0))
    light_luma: float = _declare_parameter(12.0, "Night ends above this mean image brightness.", limits=(0.0, 255.0))
    dark_lux: float = _declare_parameter(10.0, "Night begins below this illuminance.", limits=(0.0, 100000.0))
    light_lux: float = _declare_parameter(20.0, "Night ends above this illuminance.", limits=(0.0, 100000.0))
    night_hours: str = _declare_parameter("20:00-06:00", "The schedule's night, in local time.")
    dwell_time: float = _declare_parameter(
        1.0,
        "Seconds for which a sensor or the light must be good again before auto returns to it.",
        limits=(0.0, 3600.0),
    )
    min_valid_depth: float = _declare_parameter(
        0.05, "Depth with a smaller fraction of valid pixels is blank.", limits=(0.0, 1.0)
    )
    sensor_timeout: float = _declare_parameter(
        0.2,
        "Seconds without a new image, and at least 2.5 frame periods, until a sensor has stopped.",
        limits=(0.01, 60.0),
    )
    max_skew: float = _declare_parameter(
        0.1,
        "Seconds by which the stamps of a mixed pair may differ, and at most 0.6 frame periods.",
        limits=(0.0, 1.0),
    )

    cameras: tuple[str, ...] = _declare_parameter(
        (),
        "Names of several cameras. Each has its topics under NAME/, and may have its own NAME.parameter.",
        read_only=True,
    )
    camera: str = _declare_parameter(
        "", "A preset for the input topics, such as realsense. Remappings take precedence.", read_only=True
    )
    rgb_intrinsics: tuple[float, ...] = _declare_parameter((), "fx, fy, cx, cy to use instead of rgb/camera_info.")
    depth_intrinsics: tuple[float, ...] = _declare_parameter((), "fx, fy, cx, cy to use instead of depth/camera_info.")
    depth_units_per_metre: float = _declare_parameter(
        0.0,
        "The depth value at 1 m, such as 5000. 0 is what a recording states, or else 1000 for 16-bit and 1 for float.",
        limits=(0.0, 1e6),
    )
    up_source: str = _declare_parameter(
        "auto",
        "The source of the gravity direction. auto selects the first available of the others.",
        choices=("auto", "tf", "imu", "parameter", "depth"),
    )
    up: tuple[float, ...] = _declare_parameter(
        (), "The direction against gravity in the optical frame. A horizontal camera has [0, -1, 0]."
    )
    gravity_frames: tuple[str, ...] = _declare_parameter(
        ("odom", "map", "world", "base_footprint", "base_link"),
        "TF frames whose z is up. The first that is connected to the camera is used.",
    )
    optical_frame: str = _declare_parameter(
        "", "The TF frame to use for both images, if their headers name one that is not optical."
    )
    imu_frame: str = _declare_parameter(
        "", "The TF frame to use for the IMU, if its header names one that is not in TF."
    )
    autostart: bool = _declare_parameter(
        True, "Configure and activate the node without a lifecycle manager.", read_only=True
    )

    def __post_init__(self) -> None:
        for name in PARAMETER_SPECS:
            object.__setattr__(self, name, _parse_parameter(name, getattr(self, name)))
        for dark_name, light_name in (("dark_luma", "light_luma"), ("dark_lux", "light_lux")):
            if (dark_level := getattr(self, dark_name)) > (light_level := getattr(self, light_name)):
                raise InputError(f"{dark_name} ({dark_level:g}) must not be above {light_name} ({light_level:g})")
        if self.up and (len(self.up) != 3 or not any(self.up)):
            raise InputError(f"up must be empty, or three numbers that are not all zero, got {list(self.up)}")
        if self.up_source == "parameter" and not self.up:
            raise InputError("up_source is parameter, but up is not set")
        for name in ("rgb_intrinsics", "depth_intrinsics"):
            if (values := getattr(self, name)) and (len(values) != 4 or min(values[:2]) <= 0):
                raise InputError(f"{name} must be empty, or fx, fy, cx, cy with fx and fy above 0, got {list(values)}")
        parse_night_hours(self.night_hours)
        parse_class_thresholds(self.class_thresholds)
        object.__setattr__(self, "map_frame", self.map_frame.lstrip("/"))
        if self.map_file and not self.map_frame:
            raise InputError("map_file requires map_frame, which is empty")
        for name in self.cameras:
            if not _CAMERA_NAME.fullmatch(name) or self.cameras.count(name) > 1:
                raise InputError(f"cameras must be unique names of letters, digits and single _, got '{name}'")
        object.__setattr__(self, "peers", tuple(dict.fromkeys(map(_parse_peer_namespace, self.peers))))
        if (self.uses_cooperation or self.map_frame) and not self.boxes_3d:
            raise InputError("map_frame, share_instances and peers require boxes_3d=true, got false")

    @property
    def uses_cooperation(self) -> bool:
        return bool(self.share_instances or self.peers)

    def get_overrides(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, by name."""
        defaults = vars(Settings())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a validated copy in which `overrides` replace the settings of the same names."""
        for name in overrides:
            if name not in PARAMETER_SPECS:
                raise create_unknown_name_error("setting", str(name), PARAMETER_SPECS)
        return dataclasses.replace(self, **overrides)


class InferenceConfig(NamedTuple):
    """The settings whose change reloads the model."""

    model: str
    backend: str
    precision: str
    threads: int
    checkpoint_labels: str
    mmdet_config: str

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(*(getattr(settings, name) for name in cls._fields))

    @property
    def requires_cpu(self) -> bool:
        return self.backend == "openvino" or self.precision == "int8"


PARAMETER_SPECS: dict[str, ParameterSpec] = {
    setting.name: setting.metadata["spec"] for setting in dataclasses.fields(Settings)
}
PARAMETER_TYPES: dict[str, Any] = typing.get_type_hints(Settings)
NODE_WIDE_PARAMETERS = (
    *InferenceConfig._fields,
    "cameras",
    "autostart",
    "map_frame",
    "map_file",
)  # equal for all of a node's cameras
# Replay and the other offline commands have no options for these.
NODE_ONLY_PARAMETERS = (
    "autostart",
    "cameras",
    "share_instances",
    "peers",
    "fusion",
    "peer_timeout",
    "colorless_points",
)
_VALIDATED_TYPES = {
    str: String,
    int: Integer,
    float: Number,
    bool: Boolean,
    tuple[str, ...]: tuple[String, ...],
    tuple[float, ...]: tuple[Number, ...],
}


def parse_night_hours(text: str) -> tuple[int, int]:
    """Return the start and the end of `text`, such as "20:00-06:00", in minutes after midnight."""
    if not (match := _TIME_RANGE.fullmatch(text)):
        raise InputError(f"night_hours must look like 20:00-06:00, got '{text}'")
    start_hour, start_minute, end_hour, end_minute = map(int, match.groups())
    return start_hour * 60 + start_minute, end_hour * 60 + end_minute


def parse_class_thresholds(entries: Sequence[str]) -> dict[str, float]:
    """Return the threshold of each class in `entries`, such as "person=0.25"."""
    thresholds = {}
    for entry in entries:
        if not (match := _CLASS_THRESHOLD.fullmatch(entry)) or float(match[2]) > 1:
            raise InputError(f"class_thresholds must look like person=0.25, with scores from 0 to 1, got '{entry}'")
        thresholds[match[1]] = float(match[2])
    return thresholds


def _parse_peer_namespace(name: str) -> str:
    """Accept the peer's namespace, or the full name of its instances topic."""
    if not _NAMESPACE.fullmatch(namespace := name.rstrip("/").removesuffix(f"/{INSTANCES_TOPIC}")):
        raise InputError(f"peers must be ROS namespaces, such as /wall, got '{name}'")
    return namespace or "/"


def _parse_parameter(name: str, value: Any) -> Any:
    spec = PARAMETER_SPECS[name]
    if spec.choices:
        return parse_choice(spec.choices, value, name)
    if typing.get_origin(PARAMETER_TYPES[name]) is tuple:
        # A ROS parameter file cannot hold an empty list, so users write "" or [""]. "bed, chair" is a list too.
        value = [value] if isinstance(value, str) else value
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            value = [part.strip() for part in ",".join(value).split(",") if part.strip()]
    value = parse_value(_VALIDATED_TYPES[PARAMETER_TYPES[name]], value, name)
    if spec.limits and not spec.limits[0] <= value <= spec.limits[1]:
        raise InputError(f"{name} must be from {spec.limits[0]:g} to {spec.limits[1]:g}, got {value:g}")
    return value.strip() if isinstance(value, str) else value
