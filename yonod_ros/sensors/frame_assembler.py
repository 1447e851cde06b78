"""Turns one RGB-D camera's messages into a sensor status and frames. It needs no model."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cv2
import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Frame, Modality, get_image_size
from yonod_ros.core.geometry.camera import Size
from yonod_ros.messages.input_topics import IMAGE_INPUTS, InputTopic, ReceivedMessage
from yonod_ros.messages.types import Message, get_frame_id, get_timestamp
from yonod_ros.sensors.calibration import DepthRegistration, SensorCalibration
from yonod_ros.sensors.camera_model import CameraModel
from yonod_ros.sensors.camera_transforms import CameraTransforms
from yonod_ros.sensors.captured_frame import CapturedFrame, UnregisteredDepth
from yonod_ros.sensors.color_statistics import GOOD_COLOR_STATISTICS
from yonod_ros.sensors.config import SensorConfig
from yonod_ros.sensors.consistency import Consistency, ConsistencyMonitor
from yonod_ros.sensors.gravity import GravityResolver, GravitySensors
from yonod_ros.sensors.image_decoder import DecodedImage, ImageDecoder
from yonod_ros.sensors.imu import ImuGravityFilter
from yonod_ros.sensors.status import STUCK_DEPTH_FRACTION, Fault, SensorStatus
from yonod_ros.sensors.synchronizer import MessageQueue, RgbdSynchronizer, StampedMessage
from yonod_ros.sensors.transform_buffer import TransformBuffer
from yonod_ros.sensors.warning_registry import WarningRegistry

UNUSED_DEPTH_QUEUE_SIZE = 24
RECENT_THUMBNAIL_COUNT, RECENT_DEPTH_COUNT = 2, 4
ILLUMINANCE_TTL_S = 10.0
CLOUD_COLOR_DELAY_S = 1.0  # a cloud's color is used after this long without a color image
_DECODING_ERRORS = (InputError, cv2.error)


@dataclass
class _QueuedImage:
    """An image or cloud message, which is decoded at most once and only when it is needed."""

    input_topic: InputTopic
    message: Message
    decoded: DecodedImage | None = None
    is_corrupt: bool = False


class FrameAssembler:
    """Not thread-safe. `now` is always the caller's time in seconds.

    Args:
        topics: The names of the inputs, for warnings.
        warnings: Receives the cause of each dropped message.
        gravity_resolver: The camera's resolver, which gives each frame with depth its up vector.
    """

    def __init__(
        self, topics: Mapping[InputTopic, str], warnings: WarningRegistry, gravity_resolver: GravityResolver
    ) -> None:
        self.synchronizer = RgbdSynchronizer[_QueuedImage]()
        self.depth_input = InputTopic.DEPTH
        self.bad_message_count = 0
        self.lacks_calibration = False
        self._topics, self._warnings, self._gravity_resolver = topics, warnings, gravity_resolver
        self._buffer, self._imu = TransformBuffer(), ImuGravityFilter()
        self._calibration = SensorCalibration(topics, self._buffer, warnings)
        self._decoder = ImageDecoder(topics, self._calibration, warnings)
        self._registration: DepthRegistration | None = None
        self._color_camera: CameraModel | None = None  # outlives the color stream, so that boxes stay in its pixels
        self._depth_size: Size | None = None
        self._color_arrival_time = -math.inf
        self._unused_depth: deque[StampedMessage[_QueuedImage]] = deque(maxlen=UNUSED_DEPTH_QUEUE_SIZE)
        self._illuminance: ReceivedMessage | None = None
        self._consistency_monitor = ConsistencyMonitor()
        # The last decoded images of each stream, with their stamps, since the newest two need not form a pair.
        self._recent_color: deque[tuple[float, np.ndarray]] = deque(maxlen=RECENT_THUMBNAIL_COUNT)
        self._recent_depth: deque[tuple[float, np.ndarray]] = deque(maxlen=RECENT_DEPTH_COUNT)

    def receive_messages(self, messages: Sequence[ReceivedMessage], config: SensorConfig) -> None:
        """Add `messages`, in order of arrival. An invalid one is dropped, counted and reported.

        Only the newest valid image of each input is decoded here. Older ones are synchronized by their headers, and
        decoded only if `pop_frame` selects them.
        """
        images = []
        for received in messages:
            self._warnings.set_time(received.arrival_time)
            if received.input_topic not in IMAGE_INPUTS:
                with self._drop_on_error(self._topics[received.input_topic]):
                    self._add_metadata(received)
            elif config.rgb_enabled or received.input_topic is not InputTopic.RGB:
                images.append((_QueuedImage(received.input_topic, received.message), received.arrival_time))
        decoded_inputs = set()
        for image, _ in reversed(images):
            if image.input_topic not in decoded_inputs and self._decode_once(image, config):
                decoded_inputs.add(image.input_topic)
        for image, arrival_time in images:
            if not image.is_corrupt:
                with self._drop_on_error(self._topics[image.input_topic]):
                    self._add_image(image, arrival_time, config)

    def get_status(self, now: float, minute_of_day: int, config: SensorConfig) -> SensorStatus | None:
        """Return the sensors' status, or None shortly after a silence, while the other messages may still arrive."""
        self._warnings.set_time(now)
        synchronizer = self.synchronizer
        if not config.rgb_enabled:
            synchronizer.color = MessageQueue()
            self._recent_color.clear()
            self._decoder.discard_color()
        color, depth = (
            self._decode_once(queue.latest.payload, config)
            if queue.latest and synchronizer.is_alive(queue, now, config.synchronizer)
            else None
            for queue in (synchronizer.color, synchronizer.depth)
        )
        is_starting, registration = synchronizer.is_in_grace_period(now, config.synchronizer), None
        if depth and synchronizer.depth.latest:
            with self._warnings.suppress_warnings(is_starting):  # a CameraInfo may be slightly behind its image
                try:
                    registration = self._find_registration(
                        synchronizer.depth.latest.payload, self._color_camera, config
                    )
                except InputError as error:
                    self._warnings.add_warning("depth is not calibrated", str(error))
        self._registration = registration or self._registration
        self.lacks_calibration = depth is not None and registration is None
        if is_starting and not (registration and registration.matches_color and (color or not config.rgb_enabled)):
            return None
        return SensorStatus(
            color.exposure if color else None,
            depth.valid_fraction if depth and registration else None,
            self._find_pairing_fault(registration, now, config) if color and registration else None,
            self._get_illuminance(now, config),
            minute_of_day,
            color.color_statistics if color else GOOD_COLOR_STATISTICS,
            self._compare_streams(color, registration, config),
            depth.constant_fraction if depth else 0.0,
        )

    def pop_frame(self, modality: Modality, config: SensorConfig, drop_stale_frames: bool) -> CapturedFrame | None:
        """Return the next frame for `modality`, if there is one: with `drop_stale_frames`, the newest."""
        start_time = time.perf_counter()
        while any(pair := self.synchronizer.pop_messages(modality, config.synchronizer, drop_stale_frames)):
            if all(self._decode_once(stamped.payload, config) for stamped in pair if stamped):
                with self._drop_on_error("a frame"):
                    return self._assemble_frame(*pair, start_time, config)
        return None

    def is_awaiting_depth(self, frame: Frame, now: float, config: SensorConfig) -> bool:
        """Return whether the depth image that belongs to the color-only `frame` may still arrive."""
        synchronizer, queue = self.synchronizer, self.synchronizer.depth
        if queue.latest is None or not synchronizer.is_alive(queue, now, config.synchronizer):
            return synchronizer.is_in_grace_period(now, config.synchronizer)
        return queue.latest.stamp < (frame.stamp or 0.0) - synchronizer.compute_pairing_tolerance(config.synchronizer)

    def find_depth(self, captured_frame: CapturedFrame, config: SensorConfig) -> UnregisteredDepth | None:
        """Return the depth image that belongs to the color-only `captured_frame`, if it is usable."""
        stamp = captured_frame.frame.stamp or 0.0
        tolerance = self.synchronizer.compute_pairing_tolerance(config.synchronizer)
        nearest = min(self._unused_depth, key=lambda stamped: abs(stamped.stamp - stamp), default=None)
        if nearest is None or abs(nearest.stamp - stamp) > tolerance:
            return None
        depth = self._decode_once(nearest.payload, config)
        if depth is None or depth.constant_fraction > STUCK_DEPTH_FRACTION:
            return None
        try:
            registration = self._find_registration(nearest.payload, captured_frame.camera, config)
        except InputError:
            return None  # `get_status` has reported it
        if not registration.matches_color:
            return None
        sensors = self._get_gravity_sensors(nearest.payload, registration.output_camera, config)
        gravity = self._gravity_resolver.measure_gravity(config.gravity, sensors)
        return UnregisteredDepth(depth.pixels, registration, gravity.up if gravity else None)

    def get_transforms(self, camera: CameraModel, config: SensorConfig) -> CameraTransforms:
        """Return the TF lookups for `camera`."""
        camera = self._calibration.axes_resolver.resolve_axes(camera, config.calibration)
        return CameraTransforms(self._buffer, camera, config.calibration.optical_frame)

    def check_frame_axes(self, captured_frame: CapturedFrame, config: SensorConfig) -> str | None:
        """Return a message if 3D boxes in the frame of `captured_frame` are known to be wrong."""
        transforms, stamp = self.get_transforms(captured_frame.camera, config), get_timestamp(captured_frame.header)
        with self._warnings.suppress_warnings(True):  # reading gravity has reported them, if they matter
            sensors = GravitySensors(transforms, self._imu, stamp, self._warnings)
            return self._gravity_resolver.check_frame_axes(config.gravity, sensors)

    def needs_dynamic_transforms(self, config: SensorConfig) -> bool:
        """Return whether /tf is needed. It is costly in Python, and a fixed camera or a fixed `up` does not use it."""
        registration = self._registration
        transforms = self.get_transforms(registration.output_camera, config) if registration else None
        if self._decoder.has_unorganized_cloud or config.map_frame:
            return True
        if self._gravity_resolver.needs_dynamic_transforms(config.gravity, transforms, self._imu.frame_id):
            return True
        if registration is None or transforms is None:
            return bool(config.target_frame)
        frames = [config.target_frame] if config.target_frame else []
        if registration.output_from_depth is not None:
            frames.append(self.get_transforms(registration.depth_camera, config).frame_id)
        return not (registration.matches_color and all(map(transforms.is_static, frames)))

    def _add_metadata(self, received: ReceivedMessage) -> None:
        input_topic, message, _ = received
        if input_topic is InputTopic.IMU:
            self._imu.add_message(message)
        elif input_topic is InputTopic.ILLUMINANCE:
            if not 0 <= message.illuminance < math.inf:
                raise InputError(f"illuminance must be finite and not negative, got {message.illuminance}")
            self._illuminance = received
        elif input_topic in (InputTopic.TF, InputTopic.TF_STATIC):
            self._buffer.add_message(message, is_static=input_topic is InputTopic.TF_STATIC)
        else:
            self._calibration.set_camera_info(input_topic, message)

    def _add_image(self, image: _QueuedImage, arrival_time: float, config: SensorConfig) -> None:
        if image.input_topic is InputTopic.RGB:
            self._color_arrival_time = arrival_time
            self._enqueue_color(image, arrival_time, config)
            return
        if depth := image.decoded:
            needs_color = config.rgb_enabled and arrival_time - self._color_arrival_time > CLOUD_COLOR_DELAY_S
            is_cloud = image.input_topic is InputTopic.POINTS
            if is_cloud and needs_color and (color := self._decoder.decode_cloud_color(image.message, depth)):
                self._enqueue_color(replace(image, decoded=color), arrival_time, config)
            if self._depth_size not in (None, depth.camera.size):
                # This raises unless the calibration has changed too. A stray frame must not count as a lost sensor.
                self._find_registration(image, self._color_camera, config)
        self._unused_depth.append(self._enqueue_image(self.synchronizer.depth, image, arrival_time, config))
        if depth:
            self._depth_size = depth.camera.size
            self._recent_depth.append((self._unused_depth[-1].stamp, depth.pixels))
        self.depth_input = image.input_topic

    def _enqueue_color(self, image: _QueuedImage, arrival_time: float, config: SensorConfig) -> None:
        stamp = self._enqueue_image(self.synchronizer.color, image, arrival_time, config).stamp
        if color := image.decoded:
            self._color_camera = color.camera
            luma = color.color_statistics.thumbnail
            if luma is not None and not (self._recent_color and self._recent_color[-1][1] is luma):
                self._recent_color.append((stamp, luma))

    def _enqueue_image(
        self, queue: MessageQueue[_QueuedImage], image: _QueuedImage, arrival_time: float, config: SensorConfig
    ) -> StampedMessage[_QueuedImage]:
        if (stamp := get_timestamp(image.message.header)) is None:
            detail = "its stamps are zero, so arrival times are used instead"
            self._warnings.add_warning(self._topics[image.input_topic], detail)
        stamped = StampedMessage(stamp or arrival_time, arrival_time, image)
        if not self.synchronizer.add_message(queue, stamped, config.synchronizer):
            raise InputError("its stamp has not advanced")
        return stamped

    def _decode_once(self, image: _QueuedImage, config: SensorConfig) -> DecodedImage | None:
        if image.decoded is None and not image.is_corrupt:
            with self._drop_on_error(self._topics[image.input_topic]):
                image.decoded = self._decoder.decode_message(image.input_topic, image.message, config.calibration)
            image.is_corrupt = image.decoded is None
        return image.decoded

    def _find_registration(
        self, depth: _QueuedImage, color_camera: CameraModel | None, config: SensorConfig
    ) -> DepthRegistration:
        assert depth.decoded is not None
        stamp = get_timestamp(depth.message.header)
        return self._calibration.find_registration(depth.decoded.camera, color_camera, stamp, config.calibration)

    def _get_gravity_sensors(self, image: _QueuedImage, camera: CameraModel, config: SensorConfig) -> GravitySensors:
        transforms = self.get_transforms(camera, config)
        return GravitySensors(transforms, self._imu, get_timestamp(image.message.header), self._warnings)

    def _compare_streams(
        self, color: DecodedImage | None, registration: DepthRegistration | None, config: SensorConfig
    ) -> Consistency:
        monitor = self._consistency_monitor
        if color is None or color.color_statistics.thumbnail is None:
            monitor.clear_history()
            return monitor.consistency
        if registration is None or not registration.matches_color:
            return monitor.check_without_depth(color.color_statistics.thumbnail)
        tolerance = self.synchronizer.compute_pairing_tolerance(config.synchronizer)
        for color_stamp, luma in reversed(self._recent_color):
            if monitor.has_compared(luma):
                return monitor.consistency
            for depth_stamp, depth in reversed(self._recent_depth):
                if (
                    abs(color_stamp - depth_stamp) <= tolerance
                    and get_image_size(depth) == registration.depth_camera.size
                ):
                    return monitor.compare_images(
                        luma, registration.register_coarsely(depth, luma.shape[1]), color_stamp
                    )
        return monitor.consistency._replace(edge_agreement=None)

    def _find_pairing_fault(self, registration: DepthRegistration, now: float, config: SensorConfig) -> Fault | None:
        if not registration.matches_color:
            return Fault.UNALIGNED
        if (skew := self.synchronizer.get_unpaired_skew(now, config.synchronizer)) is None:
            return None
        causes = "clocks that differ (max_skew), a late stream (sensor_timeout) or lost images (fastdds.xml)"
        offset = f"color is {'behind' if skew < 0 else 'ahead'} by {abs(skew):.3f} s"
        self._warnings.add_warning("color and depth form no pair", f"{offset}. Look for {causes}")
        return Fault.UNSYNCHRONIZED

    def _get_illuminance(self, now: float, config: SensorConfig) -> float | None:
        if self._illuminance and now - self._illuminance.arrival_time <= ILLUMINANCE_TTL_S:
            return self._illuminance.message.illuminance
        if config.night_source == "illuminance":
            detail = "it is silent, so image brightness decides night"
            self._warnings.add_warning(self._topics[InputTopic.ILLUMINANCE], detail)
        return None

    def _assemble_frame(
        self,
        color: StampedMessage[_QueuedImage] | None,
        depth: StampedMessage[_QueuedImage] | None,
        start_time: float,
        config: SensorConfig,
    ) -> CapturedFrame:
        source = color or depth
        assert source is not None and source.payload.decoded is not None
        header, image = source.payload.message.header, source.payload.decoded
        if depth is None:
            sensors = self._get_gravity_sensors(source.payload, image.camera, config)
            up, up_source = self._gravity_resolver.measure_gravity(config.gravity, sensors) or (None, None)
            frame = Frame(image.pixels, up=up, stamp=source.stamp)
            return CapturedFrame(
                frame, header, header.frame_id, image.camera, source.arrival_time, start_time, up_source
            )

        self._unused_depth.clear()
        registration = self._find_registration(depth.payload, image.camera if color else self._color_camera, config)
        if color and not registration.matches_color:
            raise InputError("its depth cannot be aligned to its color")
        assert depth.payload.decoded is not None
        frame = registration.create_frame(image.pixels if color else None, depth.payload.decoded.pixels, source.stamp)
        sensors = self._get_gravity_sensors(depth.payload, registration.output_camera, config)
        up, up_source = self._gravity_resolver.resolve_for_detection(frame, config.gravity, sensors)
        pose = sensors.transforms.lookup_pose(config.map_frame, sensors.stamp)
        camera, arrival_time = registration.output_camera, max(source.arrival_time, depth.arrival_time)
        frame_id = header.frame_id if color or camera.frame_id == get_frame_id(header) else camera.frame_id
        return CapturedFrame(
            frame.replace_up(up).replace_pose(pose), header, frame_id, camera, arrival_time, start_time, up_source
        )

    @contextmanager
    def _drop_on_error(self, subject: str) -> Iterator[None]:
        try:
            yield
        except _DECODING_ERRORS as error:
            self.bad_message_count += 1
            self._warnings.add_warning(subject, f"dropped: {error}")
