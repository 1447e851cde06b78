"""Selects the source of the up vector: TF, the IMU, the `up` parameter, or an estimate from depth."""

from typing import NamedTuple

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Frame, normalize_up_vector
from yonod_ros.core.geometry.camera import Vector
from yonod_ros.sensors.camera_transforms import CameraTransforms
from yonod_ros.sensors.config import GravityConfig
from yonod_ros.sensors.frame_axes import format_axes_advice
from yonod_ros.sensors.gravity_estimation import GravityEstimator
from yonod_ros.sensors.imu import ImuGravityFilter
from yonod_ros.sensors.warning_registry import WarningRegistry


class Gravity(NamedTuple):
    up: Vector  # the unit vector against gravity, in the optical frame
    source: str  # frame, tf, imu, parameter or depth


class GravitySensors(NamedTuple):
    """What can measure gravity for one image of a camera that is fed by messages."""

    transforms: CameraTransforms
    imu: ImuGravityFilter
    stamp: float | None
    warnings: WarningRegistry


class GravityResolver:
    """One for each camera. Its two `resolve` methods have separate state, so that each may have its own thread."""

    def __init__(self) -> None:
        self.detection_estimator = GravityEstimator()
        self._box_estimator = GravityEstimator()

    def resolve_for_detection(
        self, frame: Frame, config: GravityConfig, sensors: GravitySensors | None = None
    ) -> Gravity:
        """Return gravity for encoding `frame`, which has depth, from the first source that `config` allows."""
        if frame.up is not None:
            return Gravity(frame.up, "frame")
        return self.measure_gravity(config, sensors) or Gravity(self.detection_estimator.estimate_up(frame), "depth")

    def resolve_if_known(self, frame: Frame, config: GravityConfig) -> Gravity | None:
        """As `resolve_for_detection`, for a `frame` that may lack depth."""
        if frame.depth is not None or frame.up is not None:
            return self.resolve_for_detection(frame, config)
        return self.measure_gravity(config, None)

    def resolve_for_boxes(self, frame: Frame, config: GravityConfig) -> Vector:
        """Return the up vector for the 3D boxes of `frame`, which was detected in color alone."""
        if frame.up is not None:
            return frame.up
        gravity = self.measure_gravity(config, None)
        return gravity.up if gravity else self._box_estimator.estimate_up(frame, self.detection_estimator.quarter_turns)

    @staticmethod
    def measure_gravity(config: GravityConfig, sensors: GravitySensors | None) -> Gravity | None:
        """Return gravity from the sources that need no image: TF, the IMU, and the parameter."""
        if sensors and (gravity := _read_sensors(config, sensors)):
            return gravity
        if config.up and config.up_source != "depth":
            return Gravity(normalize_up_vector(config.up), "parameter")
        return None

    @staticmethod
    def check_frame_axes(config: GravityConfig, sensors: GravitySensors) -> str | None:
        """Return a message if TF or the IMU shows that the camera's frame has other axes than it is read with."""
        for source, read_up in _UP_READERS:
            if (up := read_up(config, sensors)) is not None:
                is_trusted = config.up_source == source or sensors.transforms.is_plausible_up(up)
                return None if is_trusted else format_axes_advice(sensors.transforms.frame_id, source)
        return None

    @staticmethod
    def needs_dynamic_transforms(config: GravityConfig, transforms: CameraTransforms | None, imu_frame: str) -> bool:
        """Return whether the source in `config` depends on /tf. `transforms` is None until depth has arrived."""
        if config.up_source not in ("auto", "tf", "imu"):
            return False
        frames = (config.imu_frame or imu_frame,) if config.up_source == "imu" else config.gravity_frames[:1]
        return transforms is None or not all(map(transforms.is_static, frames))


def _read_sensors(config: GravityConfig, sensors: GravitySensors) -> Gravity | None:
    frame_id = sensors.transforms.frame_id
    for source, read_up in _UP_READERS:
        if config.up_source in ("auto", source) and (up := read_up(config, sensors)) is not None:
            if config.up_source == source or sensors.transforms.is_plausible_up(up):
                return Gravity(up, source)
            sensors.warnings.add_warning(
                f"up from {source} is ignored",
                format_axes_advice(frame_id, source),
            )
    if config.up_source in ("tf", "imu"):
        sensors.warnings.add_warning("up", f"up_source is {config.up_source}, but it gives nothing for '{frame_id}'")
    return None


def _read_up_from_tf(config: GravityConfig, sensors: GravitySensors) -> Vector | None:
    for gravity_frame in config.gravity_frames:
        if (transform := sensors.transforms.lookup_optical_from(gravity_frame, sensors.stamp)) is not None:
            return normalize_up_vector(transform[:3, 2].tolist())
    return None


def _read_up_from_imu(config: GravityConfig, sensors: GravitySensors) -> Vector | None:
    try:
        up = sensors.imu.get_up(sensors.stamp)
    except InputError as error:
        sensors.warnings.add_warning("the IMU is not used", str(error))
        return None
    if up is None:
        return None
    imu_frame = config.imu_frame or sensors.imu.frame_id
    if (transform := sensors.transforms.lookup_optical_from(imu_frame, sensors.stamp)) is None:
        detail = f"TF does not link '{imu_frame}' to '{sensors.transforms.camera.frame_id}'; set imu_frame"
        sensors.warnings.add_warning("the IMU is not used", detail)
        return None
    return normalize_up_vector((transform[:3, :3] @ up).tolist())


_UP_READERS = (("tf", _read_up_from_tf), ("imu", _read_up_from_imu))
