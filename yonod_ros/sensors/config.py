"""The parts of `Settings` that the sensor components use."""

from typing import NamedTuple, Self

from yonod_ros.core.settings import Settings


class SynchronizerConfig(NamedTuple):
    sensor_timeout: float
    max_skew: float


class CalibrationConfig(NamedTuple):
    rgb_intrinsics: tuple[float, ...]
    depth_intrinsics: tuple[float, ...]
    optical_frame: str
    depth_units_per_metre: float
    level_frames: tuple[str, ...]  # the frames whose z axis is taken to point up, when an image's axes are judged


class GravityConfig(NamedTuple):
    up_source: str
    up: tuple[float, ...]
    gravity_frames: tuple[str, ...]
    imu_frame: str


class SensorConfig(NamedTuple):
    """Everything that `FrameAssembler` uses. Field names are those of `Settings`."""

    synchronizer: SynchronizerConfig
    calibration: CalibrationConfig
    gravity: GravityConfig
    rgb_enabled: bool
    night_source: str
    target_frame: str
    map_frame: str

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        gravity_frames = tuple(dict.fromkeys(filter(None, (*settings.gravity_frames, settings.map_frame))))
        return cls(
            SynchronizerConfig(settings.sensor_timeout, settings.max_skew),
            CalibrationConfig(
                settings.rgb_intrinsics,
                settings.depth_intrinsics,
                settings.optical_frame,
                settings.depth_units_per_metre,
                tuple(filter(None, (*gravity_frames, settings.target_frame))),
            ),
            GravityConfig(settings.up_source, settings.up, gravity_frames, settings.imu_frame),
            settings.rgb_enabled,
            settings.night_source,
            settings.target_frame.lstrip("/"),
            settings.map_frame,
        )
