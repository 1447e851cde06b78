"""Decodes one camera's image and point cloud messages, and measures what modality selection needs from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from yonod_ros.core.frame import convert_depth_units, get_image_size
from yonod_ros.messages.decoding import decode_color_message, decode_depth_message
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.point_clouds import decode_cloud_color, decode_cloud_points
from yonod_ros.messages.raw_images import DEPTH_LAYOUTS, decode_raw_color, measure_bit_depth
from yonod_ros.messages.types import Message, get_frame_id, get_timestamp
from yonod_ros.sensors.calibration import SensorCalibration
from yonod_ros.sensors.camera_model import CameraModel
from yonod_ros.sensors.color_statistics import GOOD_COLOR_STATISTICS, ColorSampler, ColorStatistics
from yonod_ros.sensors.config import CalibrationConfig
from yonod_ros.sensors.organized_cloud import recover_depth_image
from yonod_ros.sensors.plausibility import check_depth_units
from yonod_ros.sensors.registration import project_cloud
from yonod_ros.sensors.status import (
    Exposure,
    measure_constant_depth_fraction,
    measure_exposure,
    measure_valid_depth_fraction,
)
from yonod_ros.sensors.warning_registry import WarningRegistry


@dataclass(frozen=True)
class DecodedImage:
    pixels: np.ndarray  # (H, W, 3) uint8 RGB, or (H, W) depth in uint16 millimeters or float meters
    camera: CameraModel
    exposure: Exposure | None = None  # of color
    color_statistics: ColorStatistics = GOOD_COLOR_STATISTICS
    valid_fraction: float = 0.0  # of depth
    constant_fraction: float = 0.0


class ImageDecoder:
    """Its methods raise an `InputError` or a `cv2.error` for a message that cannot be decoded."""

    def __init__(
        self, topics: Mapping[InputTopic, str], calibration: SensorCalibration, warnings: WarningRegistry
    ) -> None:
        self.has_unorganized_cloud = False
        self._topics, self._calibration, self._warnings = topics, calibration, warnings
        self._cloud_camera: CameraModel | None = None
        self._color_sampler = ColorSampler()
        self._color_bit_depth = 0  # of a 16-bit encoding: the most that any image has needed

    def decode_message(self, input_topic: InputTopic, message: Message, config: CalibrationConfig) -> DecodedImage:
        """Return the color of a message on `RGB`, or the depth of one on `DEPTH` or `POINTS`."""
        if input_topic is InputTopic.RGB:
            return self._decode_color(message)
        if input_topic is InputTopic.POINTS:
            depth, camera = self._decode_cloud_depth(message, config)
        else:
            depth = convert_depth_units(decode_depth_message(message), config.depth_units_per_metre)
            camera = CameraModel(get_frame_id(message.header), get_image_size(depth))
        if warning := check_depth_units(depth):
            self._warnings.add_warning(self._topics[input_topic], warning)
        return DecodedImage(
            depth,
            camera,
            valid_fraction=measure_valid_depth_fraction(depth),
            constant_fraction=measure_constant_depth_fraction(depth),
        )

    def decode_cloud_color(self, message: Message, depth: DecodedImage) -> DecodedImage | None:
        """Return the color of the cloud `message`, whose depth is `depth`, if it is organized and has color."""
        if depth.camera is not self._cloud_camera or (rgb := decode_cloud_color(message)) is None:
            return None
        return self._measure_color(rgb, depth.camera, message)

    def discard_color(self) -> None:
        """Discard the thumbnail of the last color image."""
        self._color_sampler = ColorSampler()

    def _decode_color(self, message: Message) -> DecodedImage:
        bit_depth = self._update_bit_depth(message) if hasattr(message, "encoding") else 16
        rgb = decode_raw_color(message, bit_depth) if bit_depth < 16 else decode_color_message(message)
        camera = CameraModel(get_frame_id(message.header), get_image_size(rgb))
        return self._measure_color(rgb, camera, message)

    def _measure_color(self, rgb: np.ndarray, camera: CameraModel, message: Message) -> DecodedImage:
        exposure = measure_exposure(rgb)
        statistics = self._color_sampler.sample_statistics(rgb, exposure.luma, get_timestamp(message.header))
        return DecodedImage(rgb, camera, exposure, statistics)

    def _update_bit_depth(self, message: Message) -> int:
        """Some drivers put 10 or 12 bits in the low bits of a 16-bit encoding, which would look like night."""
        if (bit_depth := measure_bit_depth(message)) is None:
            return 16
        self._color_bit_depth = max(self._color_bit_depth, bit_depth)
        if self._color_bit_depth == 16:
            return 16
        detail = f"it is {message.encoding}, but its values fit in {self._color_bit_depth} bits"
        if message.encoding.lower() in DEPTH_LAYOUTS:
            self._warnings.add_warning(self._topics[InputTopic.RGB], f"{detail}: is this the depth topic?")
            return 16
        self._warnings.add_warning(
            self._topics[InputTopic.RGB], f"{detail}, so it is read as {self._color_bit_depth}-bit data"
        )
        return self._color_bit_depth

    def _decode_cloud_depth(self, message: Message, config: CalibrationConfig) -> tuple[np.ndarray, CameraModel]:
        header, points = message.header, decode_cloud_points(message)
        if (organized := recover_depth_image(message, points, self._cloud_camera)) is not None:
            self._cloud_camera = organized[1]
            return organized
        self.has_unorganized_cloud = True
        camera, transform = self._calibration.find_cloud_camera(get_frame_id(header), get_timestamp(header), config)
        depth = project_cloud(points, camera, transform)
        return cv2.resize(depth, camera.size, interpolation=cv2.INTER_NEAREST_EXACT), camera
