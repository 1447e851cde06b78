"""Plays a recording as the inputs of the node, with optional fault injection."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.data.color_faults import FROZEN, apply_color_fault
from yonod_ros.data.recordings.recording import Recording
from yonod_ros.messages.builders import build_image
from yonod_ros.messages.decoding import decode_color_message
from yonod_ros.messages.input_topics import CAMERA_INFO_BY_IMAGE, InputTopic, RecordedEvent
from yonod_ros.messages.point_clouds import PACKED_COLOR_FIELDS, list_color_fields
from yonod_ros.messages.types import NANOSECONDS_PER_SECOND, Message
from yonod_ros.messages.typestore import create_message

type TimeSpan = tuple[float, float]  # seconds from the start of the recording


@dataclass(frozen=True)
class InjectedFaults:
    dark: tuple[TimeSpan, ...] = ()
    no_rgb: tuple[TimeSpan, ...] = ()
    no_depth: tuple[TimeSpan, ...] = ()
    light: float = 0.03  # the fraction of the brightness that remains during `dark`
    color_faults: tuple[tuple[str, TimeSpan], ...] = ()  # each with one of `COLOR_FAULT_NAMES`

    def list_spans(self) -> list[tuple[str, TimeSpan]]:
        """Return the description and the span of each fault."""
        spans_by_fault = {f"{self.light:.0%} light": self.dark, "no colour": self.no_rgb, "no depth": self.no_depth}
        return [*((fault, span) for fault, spans in spans_by_fault.items() for span in spans), *self.color_faults]

    def __str__(self) -> str:
        return ", ".join(f"{fault} from {start:g} to {end:g} s" for fault, (start, end) in self.list_spans())


class _ColorFaultInjector:
    """Applies `faults` to the color images of one stream."""

    def __init__(self, faults: InjectedFaults) -> None:
        self._faults = faults
        self._frozen_rgb: np.ndarray | None = None
        self._frame_counter = itertools.count()

    def apply_faults(self, message: Message, seconds: float) -> Message:
        names = [name for name, (start, end) in self._faults.color_faults if start <= seconds < end]
        if FROZEN not in names:
            self._frozen_rgb = None
        if not names:
            return message
        try:
            rgb = decode_color_message(message) if self._frozen_rgb is None else self._frozen_rgb
        except ValueError:
            return message  # the frame assembler reports it
        for name in names:
            if name != FROZEN:
                rgb = apply_color_fault(name, rgb, 0, next(self._frame_counter))
            elif self._frozen_rgb is None:
                self._frozen_rgb = rgb
        return build_image(create_message, message.header, rgb)


def iterate_events(
    recording: Recording, topics: Mapping[InputTopic, str], faults: InjectedFaults
) -> Iterator[RecordedEvent]:
    """Yield the messages of `topics` with `faults` applied. Static transforms and the first calibrations come first."""
    inputs_by_topic = defaultdict(list)
    for input_topic, topic in topics.items():
        if input_topic is not InputTopic.TF_STATIC:
            inputs_by_topic[topic].append(input_topic)
    if faults.color_faults and InputTopic.RGB not in topics:
        raise InputError("--color-fault needs a color image topic, and none is used")
    start_ns, seconds, injector = None, 0.0, _ColorFaultInjector(faults)
    for topic, time_ns, message in recording.read_messages(list(inputs_by_topic)):
        if start_ns is None:
            start_ns = time_ns
            for static in recording.read_messages(
                [topics[InputTopic.TF_STATIC]] if InputTopic.TF_STATIC in topics else []
            ):
                yield RecordedEvent(0.0, time_ns, InputTopic.TF_STATIC, static.message)
            for info in CAMERA_INFO_BY_IMAGE.values():
                for first in itertools.islice(recording.read_messages([topics[info]] if info in topics else []), 1):
                    yield RecordedEvent(0.0, time_ns, info, first.message)
        seconds = max(seconds, (time_ns - start_ns) / NANOSECONDS_PER_SECOND)
        for input_topic in inputs_by_topic[topic]:
            if (modified := _inject_faults(input_topic, message, seconds, faults)) is not None:
                if input_topic is InputTopic.RGB:
                    modified = injector.apply_faults(modified, seconds)
                yield RecordedEvent(seconds, time_ns, input_topic, modified)


def _inject_faults(input_topic: InputTopic, message: Message, seconds: float, faults: InjectedFaults) -> Message | None:
    dark, no_rgb, no_depth = (
        any(start <= seconds < end for start, end in spans) for spans in (faults.dark, faults.no_rgb, faults.no_depth)
    )
    if (no_rgb and input_topic is InputTopic.RGB) or (
        no_depth and input_topic in (InputTopic.DEPTH, InputTopic.POINTS)
    ):
        return None
    if no_rgb and input_topic is InputTopic.POINTS:
        color_fields = list_color_fields(message)
        return dataclasses.replace(message, fields=[field for field in message.fields if field not in color_fields])
    if dark and input_topic is InputTopic.ILLUMINANCE:
        return dataclasses.replace(message, illuminance=message.illuminance * faults.light)
    try:
        if dark and input_topic is InputTopic.RGB:
            return build_image(create_message, message.header, _dim_pixels(decode_color_message(message), faults.light))
        if dark and input_topic is InputTopic.POINTS:
            return _dim_cloud(message, faults.light)
    except ValueError:
        pass  # an invalid message passes unchanged, and the frame assembler reports it
    return message


def _dim_pixels(pixels: np.ndarray, light: float) -> np.ndarray:
    return (pixels * np.float32(light)).astype(np.uint8)


def _dim_cloud(cloud: Message, light: float) -> Message:
    data = cloud.data.copy()
    points = data.reshape(cloud.height, -1)[:, : cloud.width * cloud.point_step].reshape(cloud.height, cloud.width, -1)
    for field in list_color_fields(cloud):
        if field.name.lower() in PACKED_COLOR_FIELDS:  # the other layouts are never decoded
            packed = points[..., field.offset : field.offset + 4]
            packed[...] = _dim_pixels(packed, light)
    return dataclasses.replace(cloud, data=data)
