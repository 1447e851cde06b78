"""A camera's calibration: the intrinsics of its two images, and how depth maps to color."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Frame
from yonod_ros.core.geometry.camera import Size, parse_intrinsics
from yonod_ros.core.geometry.transforms import IDENTITY_TRANSFORM
from yonod_ros.messages.input_topics import CAMERA_INFO_BY_IMAGE, InputTopic
from yonod_ros.messages.types import Message, get_frame_id
from yonod_ros.sensors.camera_model import CameraModel, parse_camera_info
from yonod_ros.sensors.camera_transforms import CameraTransforms
from yonod_ros.sensors.config import CalibrationConfig
from yonod_ros.sensors.frame_axes import FrameAxesResolver
from yonod_ros.sensors.plausibility import check_intrinsics
from yonod_ros.sensors.registration import register_depth
from yonod_ros.sensors.transform_buffer import TransformBuffer
from yonod_ros.sensors.warning_registry import WarningRegistry

RECTIFIED_TOPIC = re.compile(r"(?<![a-z])rect")  # image_rect_raw, rect/image; no message field states it
POSE_TOLERANCE = 1e-3  # meters and radians


@dataclass(frozen=True)
class DepthRegistration:
    """How to deliver the depth of `depth_camera` on the pixel grid of `output_camera`."""

    depth_camera: CameraModel
    output_camera: CameraModel
    output_from_depth: np.ndarray | None = None  # (4, 4); None if depth is on that grid already
    matches_color: bool = True  # False if depth could not be registered to the color image

    def create_frame(self, rgb: np.ndarray | None, depth: np.ndarray, stamp: float) -> Frame:
        """Register `depth`, as decoded from its message, and return it as a frame with `rgb` and `stamp`."""
        camera = self.output_camera
        if self.output_from_depth is not None:
            depth = register_depth(depth, self.depth_camera, camera, self.output_from_depth)
        return Frame(rgb, depth, camera.intrinsics, None, stamp, camera.distortion, camera.size)

    def register_coarsely(self, depth: np.ndarray, width: int) -> np.ndarray:
        """Return `depth` so that it covers the output camera's image, with at least about `width` columns."""
        if self.output_from_depth is None:
            return depth
        return register_depth(depth, self.depth_camera, self.output_camera, self.output_from_depth, width)


class SensorCalibration:
    """Combines CameraInfo messages, TF and parameters. `topics` gives the names to use in messages."""

    def __init__(self, topics: Mapping[InputTopic, str], buffer: TransformBuffer, warnings: WarningRegistry) -> None:
        self._topics, self._buffer, self._warnings = topics, buffer, warnings
        self.axes_resolver = FrameAxesResolver(buffer)
        self._camera_infos: dict[InputTopic, Message] = {}
        self._last_extrinsics: dict[tuple[str, str], np.ndarray] = {}

    def set_camera_info(self, info_topic: InputTopic, message: Message) -> None:
        self._camera_infos[info_topic] = message

    def find_cloud_camera(
        self, frame_id: str, stamp: float | None, config: CalibrationConfig
    ) -> tuple[CameraModel, np.ndarray]:
        """Return the camera into which an unorganized cloud in `frame_id` is projected, and the (4, 4) transform."""
        info_topics = (InputTopic.DEPTH_INFO, InputTopic.RGB_INFO)
        if (info_topic := next((topic for topic in info_topics if topic in self._camera_infos), None)) is None:
            names = " or ".join(self._topics[topic] for topic in info_topics)
            raise InputError(f"the cloud is not a camera's grid, so it needs a CameraInfo on {names}")
        image_topic_name = self._topics[InputTopic.RGB] if info_topic is InputTopic.RGB_INFO else ""
        camera = self.axes_resolver.resolve_axes(self._parse_camera_info(info_topic, image_topic_name, None), config)
        transform = CameraTransforms(self._buffer, camera, config.optical_frame).lookup_optical_from(frame_id, stamp)
        if transform is None:
            raise InputError(f"TF has no transform from the cloud's frame '{frame_id}' to '{camera.frame_id}'")
        return camera, transform

    def find_registration(
        self, depth: CameraModel, color: CameraModel | None, stamp: float | None, config: CalibrationConfig
    ) -> DepthRegistration:
        """Return how the camera `depth` maps to `color` at `stamp`. `color` is that of the last image, however old.

        Raises:
            InputError: Depth has no calibration.
        """
        if depth.intrinsics is None:
            depth = self._calibrate_depth(depth, color, config)
        depth = self.axes_resolver.resolve_axes(depth, config)
        if depth.intrinsics and (warning := check_intrinsics(depth.intrinsics, depth.size)):
            self._warnings.add_warning("calibration", warning)
        if color is None:
            return DepthRegistration(depth, depth)
        try:
            return self._register_to_color(depth, color, stamp, config)
        except InputError as error:
            self._warnings.add_warning("depth cannot be aligned to color", str(error))
            return DepthRegistration(depth, depth, matches_color=False)

    def _calibrate_camera(self, image_topic: InputTopic, camera: CameraModel, config: CalibrationConfig) -> CameraModel:
        """Return `camera` with the intrinsics of `image_topic`, from its parameter or else its CameraInfo."""
        name = "rgb_intrinsics" if image_topic is InputTopic.RGB else "depth_intrinsics"
        if values := getattr(config, name):
            try:
                return replace(camera, intrinsics=parse_intrinsics(values, camera.size))
            except InputError as error:
                raise InputError(f"parameter {name}: {error}") from error
        info_topic = CAMERA_INFO_BY_IMAGE[image_topic]
        try:
            calibrated = self._parse_camera_info(info_topic, self._topics[image_topic], camera.size)
        except InputError as error:
            raise InputError(f"{self._topics[info_topic]}: {error}; the parameter {name} can replace it") from error
        return replace(calibrated, frame_id=camera.frame_id, has_body_axes=camera.has_body_axes)

    def _parse_camera_info(self, info_topic: InputTopic, image_topic_name: str, size: Size | None) -> CameraModel:
        if info_topic not in self._camera_infos:
            raise InputError("no CameraInfo has arrived")
        return parse_camera_info(self._camera_infos[info_topic], bool(RECTIFIED_TOPIC.search(image_topic_name)), size)

    def _calibrate_depth(self, depth: CameraModel, color: CameraModel | None, config: CalibrationConfig) -> CameraModel:
        """Depth that the driver has aligned is in the color camera's frame, and that camera's calibration fits it."""
        frame_ids = {topic: get_frame_id(message.header) for topic, message in self._camera_infos.items()}
        is_in_color_frame = depth.frame_id == (color.frame_id if color else frame_ids.get(InputTopic.RGB_INFO))
        image_topics = [InputTopic.DEPTH]
        if is_in_color_frame and (color is None or color.size == depth.size):
            image_topics.append(InputTopic.RGB)
        if frame_ids.get(InputTopic.DEPTH_INFO) not in (depth.frame_id, "") and not config.depth_intrinsics:
            image_topics.reverse()  # depth's CameraInfo describes another frame
        errors = {}
        for image_topic in image_topics:
            try:
                return self._calibrate_camera(image_topic, depth, config)
            except InputError as error:
                errors[image_topic] = error
        raise errors[InputTopic.DEPTH]

    def _lookup_color_from_depth(
        self, depth: CameraModel, color: CameraModel, stamp: float | None, config: CalibrationConfig
    ) -> np.ndarray | None:
        """A camera is rigid, so its last known extrinsics stay valid through a gap in TF."""
        frame_ids = (depth.frame_id, color.frame_id)
        if not all(frame_ids) or depth.frame_id == color.frame_id:
            return IDENTITY_TRANSFORM
        if config.optical_frame:
            return None  # it names one frame, and the images have two
        depth_transforms, color_transforms = (CameraTransforms(self._buffer, camera, "") for camera in (depth, color))
        if (transform := color_transforms.lookup_optical_from(depth.frame_id, stamp)) is not None:
            self._last_extrinsics = {frame_ids: transform @ depth_transforms.frame_from_optical}
        return self._last_extrinsics.get(frame_ids)

    def _register_to_color(
        self, depth: CameraModel, color: CameraModel, stamp: float | None, config: CalibrationConfig
    ) -> DepthRegistration:
        color = self.axes_resolver.resolve_axes(color, config)
        transform = self._lookup_color_from_depth(depth, color, stamp, config)
        has_same_pose = transform is not None and np.abs(transform - IDENTITY_TRANSFORM).max() <= POSE_TOLERANCE
        try:
            if color.intrinsics is None:
                color = self._calibrate_camera(InputTopic.RGB, color, config)
        except InputError:
            if not (has_same_pose and depth.size == color.size):
                raise
        # Without TF, a grid with exactly the color camera's intrinsics has been aligned by the driver.
        if depth.has_same_grid(color) and (has_same_pose or transform is None):
            if depth.has_same_distortion(color):
                return DepthRegistration(depth, depth)
            transform = IDENTITY_TRANSFORM
        if transform is None:
            problem = "optical_frame hides the" if config.optical_frame else "TF has no"
            raise InputError(f"{problem} transform from '{depth.frame_id}' to '{color.frame_id}'")
        return DepthRegistration(depth, color, transform)
