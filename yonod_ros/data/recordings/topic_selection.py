"""Selects which of a recording's topics feed which input."""

import functools
import os
import re
from collections.abc import Mapping
from contextlib import closing

from yonod_ros.core.errors import InputError
from yonod_ros.data.recordings.recording import Recording, summarize_read_errors
from yonod_ros.messages.input_topics import (
    CAMERA_INFO_BY_IMAGE,
    IMAGE_INPUTS,
    MESSAGE_TYPES,
    TOPIC_OPTIONS,
    TRANSPORT_SUFFIXES,
    InputTopic,
)
from yonod_ros.messages.raw_images import DEPTH_LAYOUTS
from yonod_ros.messages.types import Message, get_frame_id

NOT_USED = "none"
_INFRARED = re.compile(r"(?<![a-z])(ir|infra|infrared)(?![a-z])", re.IGNORECASE)


def select_topics(
    recording: Recording, overrides: Mapping[InputTopic, str], preset: Mapping[InputTopic, str]
) -> dict[InputTopic, str]:
    """Return the topic of each input: from `overrides`, else the one that matches `preset`, else the only candidate.

    Raises:
        InputError: An input has several candidates, which the message lists, or there is no image.
    """
    finder = _TopicFinder(recording)
    topics: dict[InputTopic, str] = {}
    ambiguities = []
    for input_topic, option in TOPIC_OPTIONS.items():
        if input_topic in overrides:
            if overrides[input_topic].lower() != NOT_USED:
                topics[input_topic] = finder.resolve_name(input_topic, overrides[input_topic])
            continue
        if input_topic is InputTopic.POINTS and InputTopic.DEPTH in topics:
            continue
        if input_topic is InputTopic.DEPTH and overrides.get(InputTopic.POINTS, NOT_USED).lower() != NOT_USED:
            continue
        candidates = finder.list_candidates(input_topic, topics)
        suffix = "/" + preset.get(input_topic, "/").lstrip("/")
        candidates = [name for name in candidates if _strip_transport_suffix(name).endswith(suffix)] or candidates
        if len(candidates) > 1:
            ambiguities.append(
                f"several topics could be {input_topic}; choose one with {option} TOPIC, or {option} {NOT_USED}:"
            )
            ambiguities += [f"  {name} ({recording.topics[name].message_count} messages)" for name in candidates]
        elif candidates:
            topics[input_topic] = candidates[0]
    if ambiguities:
        raise InputError("\n".join(ambiguities))
    if not any(input_topic in topics for input_topic in IMAGE_INPUTS):
        summary = f"{recording.name} has no image or cloud to use; its topics are {', '.join(recording.topics)}"
        raise InputError("\n".join([summary, *summarize_read_errors(recording)]))
    return topics


class _TopicFinder:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._get_first_message = functools.cache(self._read_first_message)

    def resolve_name(self, input_topic: InputTopic, name: str) -> str:
        matching_topics = self._list_topics_of_type(input_topic)
        for topic in matching_topics:
            if topic.strip("/") == name.strip("/"):
                return topic
        raise InputError(
            f"{TOPIC_OPTIONS[input_topic]} {name}: no such topic of that type; "
            f"there is {', '.join(matching_topics) or 'none'}"
        )

    def list_candidates(self, input_topic: InputTopic, selected_topics: Mapping[InputTopic, str]) -> list[str]:
        names = self._list_topics_of_type(input_topic)
        if input_topic in (InputTopic.TF, InputTopic.TF_STATIC):
            return [name for name in names if name.rpartition("/")[2] == input_topic.value[1:]]
        if input_topic in CAMERA_INFO_BY_IMAGE:
            names = [
                name
                for name in names
                if self._get_first_message(name) and self._is_depth(name) == (input_topic is InputTopic.DEPTH)
            ]
            return [
                name
                for name in names
                if name == _strip_transport_suffix(name) or _strip_transport_suffix(name) not in names
            ]
        for image, info in CAMERA_INFO_BY_IMAGE.items():
            if input_topic is info:
                return (
                    self._find_camera_infos(selected_topics[image], names)
                    if image in selected_topics
                    else self._find_cloud_camera_infos(image, selected_topics, names)
                )
        return names

    def _find_camera_infos(self, image: str, names: list[str]) -> list[str]:
        """Of the topics that may be in the frame of `image`, return those with the longest common prefix."""
        frame_id = self._read_frame_id(image)
        names = [
            name
            for name in names
            if self._read_frame_id(name) in ("", frame_id) or name == _get_sibling_info_topic(image)
        ]
        prefix_lengths = {name: len(os.path.commonprefix([name.split("/"), image.split("/")])) for name in names}  # noqa: RUF071
        return [name for name in names if prefix_lengths[name] == max(prefix_lengths.values())]

    def _find_cloud_camera_infos(
        self, image: InputTopic, selected_topics: Mapping[InputTopic, str], names: list[str]
    ) -> list[str]:
        if image is not InputTopic.DEPTH or InputTopic.POINTS not in selected_topics:
            return []
        return self._find_camera_infos(selected_topics[InputTopic.POINTS], names) or (
            [] if InputTopic.RGB_INFO in selected_topics else names
        )

    def _is_depth(self, name: str) -> bool:
        message = self._get_first_message(name)
        encoding = (message.format if hasattr(message, "format") else message.encoding).lower()
        if encoding.startswith("mono16") and _INFRARED.search(name):
            return False
        return encoding.partition(";")[0].strip() in DEPTH_LAYOUTS or "compresseddepth" in encoding

    def _list_topics_of_type(self, input_topic: InputTopic) -> list[str]:
        return sorted(
            name for name, topic in self._recording.topics.items() if topic.type in MESSAGE_TYPES[input_topic]
        )

    def _read_frame_id(self, name: str) -> str:
        return get_frame_id(message.header) if (message := self._get_first_message(name)) else ""

    def _read_first_message(self, name: str) -> Message:
        with closing(self._recording.read_messages([name])) as records:  # type: ignore[type-var]
            return next((record.message for record in records), None)


def _strip_transport_suffix(topic: str) -> str:
    base, _, last = topic.rpartition("/")
    return base if last in TRANSPORT_SUFFIXES.values() else topic


def _get_sibling_info_topic(image: str) -> str:
    return _strip_transport_suffix(image).rpartition("/")[0] + "/camera_info"
