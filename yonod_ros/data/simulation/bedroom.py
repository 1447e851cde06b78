"""The demo's room. Training never uses its layout."""

import functools
import math
from collections.abc import Collection, Iterator

import numpy as np

from yonod_ros.core.geometry.camera import Size
from yonod_ros.data.recordings.recording import RecordedMessage, TopicInfo
from yonod_ros.data.simulation.furniture import (
    create_bed,
    create_bookshelf,
    create_chair,
    create_dresser,
    create_night_stand,
    create_picture,
    create_sofa,
)
from yonod_ros.data.simulation.random_rooms import create_empty_room
from yonod_ros.data.simulation.raycast import Rendering, SceneItem, VirtualCamera, render_scene
from yonod_ros.messages.builders import build_image
from yonod_ros.messages.types import CAMERA_INFO, IMAGE, NANOSECONDS_PER_SECOND, TRANSFORMS
from yonod_ros.messages.typestore import create_camera_info, create_header, create_message, create_tf_message

BEDROOM_RATE_HZ = 15
BEDROOM_VIEW_COUNT = 60  # the camera sweeps through them and back
BEDROOM_FRAME_ID = "camera_optical_frame"
DEFAULT_WORLD_FRAME = "odom"
LIGHT_POSITION = (0.6, 0.8, 2.2)

# Day, dusk, night, dawn; then each sensor is unplugged for a while. In seconds.
BRIGHTNESS_BY_TIME = {0: 1.0, 3: 1.0, 5.5: 0.02, 8: 0.02, 9: 1.0}
COLOR_OUTAGE_S = (11, 13)
DEPTH_OUTAGE_S = (15.5, 17.5)
DURATION_S = 20


@functools.cache
def create_bedroom_items() -> list[SceneItem]:
    rng = np.random.default_rng(20)
    back, left = -2.6, -2.5
    return [
        create_empty_room((5.0, 5.2, 2.6), walls=(0.9, 0.87, 0.8), floor=(0.6, 0.45, 0.32)),
        *create_bed(rng).place_at((-0.5, back, 0)),
        *create_picture(rng).place_at((-0.5, back, 0)),
        *create_night_stand(rng).place_at((0.8, back, 0)),
        *create_dresser(rng).place_at((1.8, back, 0)),
        *create_bookshelf(rng).place_at((left, -1.2, 0), -math.pi / 2),
        *create_sofa(rng).place_at((left, 0.7, 0), -math.pi / 2),
        *create_chair(rng).place_at((1.2, -1.2, 0), 0.6),
    ]


def create_bedroom_camera(view_index: int, size: Size = (640, 480)) -> VirtualCamera:
    sweep = (1 - math.cos(math.pi * view_index / (BEDROOM_VIEW_COUNT - 1))) / 2
    return VirtualCamera(
        (0.5 + 1.1 * sweep, 2.2 - 0.5 * sweep, 1.3 + 0.1 * sweep), (0.35 - 1.9 * sweep, -1.8 + 0.9 * sweep, 0.65), size
    )


def render_bedroom_view(view_index: int, size: Size = (640, 480)) -> Rendering:
    """Render the view `view_index`, from 0 to `BEDROOM_VIEW_COUNT` - 1, at `size`."""
    return render_scene(create_bedroom_items(), create_bedroom_camera(view_index, size), LIGHT_POSITION)


class Bedroom:
    """A recording of the room through a day, a night and two failures."""

    name = "simulated room"
    depth_units_per_meter = 0.0

    def __init__(self, world_frame: str = DEFAULT_WORLD_FRAME) -> None:
        self._world_frame = world_frame
        self.read_errors: set[str] = set()
        message_types = {"/tf": TRANSFORMS, "/rgb/camera_info": CAMERA_INFO, "/rgb/image": IMAGE}
        message_types |= {"/depth/camera_info": CAMERA_INFO, "/depth/image": IMAGE}
        frame_indices = range(DURATION_S * BEDROOM_RATE_HZ)
        self.topics = {
            name: TopicInfo(
                message_type, sum(_is_connected(name, frame_index / BEDROOM_RATE_HZ) for frame_index in frame_indices)
            )
            for name, message_type in message_types.items()
        }

    def read_messages(self, topics: Collection[str]) -> Iterator[RecordedMessage]:
        for frame_index in range(DURATION_S * BEDROOM_RATE_HZ if topics else 0):
            seconds = frame_index / BEDROOM_RATE_HZ
            time_ns = NANOSECONDS_PER_SECOND + frame_index * NANOSECONDS_PER_SECOND // BEDROOM_RATE_HZ
            view_index = (
                BEDROOM_VIEW_COUNT - 1 - abs(frame_index % (2 * BEDROOM_VIEW_COUNT - 2) - (BEDROOM_VIEW_COUNT - 1))
            )
            camera, header = create_bedroom_camera(view_index), create_header(time_ns, BEDROOM_FRAME_ID)
            for topic, (message_type, _) in self.topics.items():
                if topic not in topics or not _is_connected(topic, seconds):
                    continue
                if message_type == TRANSFORMS:
                    message = create_tf_message(
                        create_header(time_ns, self._world_frame), BEDROOM_FRAME_ID, camera.rotation, camera.position
                    )
                elif message_type == CAMERA_INFO:
                    message = create_camera_info(header, camera.intrinsics, camera.size)
                else:
                    rgb, millimeters = _render_images(view_index)
                    brightness = np.float32(
                        np.interp(seconds, list(BRIGHTNESS_BY_TIME), list(BRIGHTNESS_BY_TIME.values()))
                    )
                    message = build_image(
                        create_message, header, (rgb * brightness).astype(np.uint8) if "rgb" in topic else millimeters
                    )
                yield RecordedMessage(topic, time_ns, message)

    def render_all_views(self) -> None:
        """Fill the cache in advance, because ray casting is slower than real time."""
        for view_index in range(BEDROOM_VIEW_COUNT):
            _render_images(view_index)


def _is_connected(topic: str, seconds: float) -> bool:
    start, end = {"rgb": COLOR_OUTAGE_S, "depth": DEPTH_OUTAGE_S}.get(topic.split("/")[1], (0, 0))
    return not start <= seconds < end


@functools.cache
def _render_images(view_index: int) -> tuple[np.ndarray, np.ndarray]:
    frame = render_bedroom_view(view_index).frame
    assert frame.rgb is not None and frame.depth is not None
    return frame.rgb, np.rint(frame.depth * 1000).astype(np.uint16)
