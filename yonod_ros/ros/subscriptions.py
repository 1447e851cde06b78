"""Subscriptions that follow what is published: its topic, its type and its QoS."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from yonod_ros.core.settings import Settings
from yonod_ros.messages.camera_presets import load_preset_topics
from yonod_ros.messages.input_topics import IMAGE_INPUTS, MESSAGE_TYPES, TRANSPORT_SUFFIXES, InputTopic
from yonod_ros.messages.point_clouds import list_color_fields
from yonod_ros.messages.types import TRANSFORMS, Message
from yonod_ros.ros.message_classes import get_message_class

QUEUE_DEPTHS = {InputTopic.TF: 100, InputTopic.TF_STATIC: 100, InputTopic.IMU: 50}
DEFAULT_QUEUE_DEPTH = 4


class SubscriptionSpec(NamedTuple):
    input_topic: InputTopic
    topic: str
    type: str
    reliable: bool = False  # best effort matches every publisher, so it is used until one appears
    latched: bool = False


def prefix_topic(camera_name: str, topic: str) -> str:
    """Return the name of `topic` for the camera `camera_name`. Absolute names, such as /tf, are shared."""
    return f"{camera_name}/{topic}" if camera_name and not topic.startswith("/") else topic


def resolve_topics(node: Node, camera_name: str, preset_name: str) -> dict[InputTopic, str]:
    """Return each input's topic: its remapping, else the topic of the preset `preset_name`, else its own name."""
    preset = load_preset_topics(preset_name)
    topics = {}
    for input_topic in InputTopic:
        default_topic, preset_topic = (
            prefix_topic(camera_name, topic)
            for topic in (input_topic.value, preset.get(input_topic, input_topic.value))
        )
        remapped = node.resolve_topic_name(default_topic) != node.resolve_topic_name(default_topic, only_expand=True)
        topics[input_topic] = node.resolve_topic_name(default_topic if remapped else preset_topic)
    return topics


class Subscriptions:
    def __init__(
        self, node: Node, topics: Mapping[InputTopic, str], on_message: Callable[[InputTopic, Message], None]
    ) -> None:
        self.problems: list[str] = []  # replaced whole, so another thread may read it
        self._node = node
        self._topics = topics
        self._message_callback = on_message
        self._allows_color = self._cloud_has_color = False
        self._subscriptions: dict[SubscriptionSpec, Subscription] = {}

    def update_subscriptions(self, required_inputs: Collection[InputTopic], settings: Settings) -> None:
        """Subscribe to `required_inputs` only. Call it periodically, since publishers appear and change."""
        problems: list[str] = []
        offered = {input_topic: self._find_published_spec(input_topic, problems) for input_topic in required_inputs}
        published = {input_topic for input_topic, spec in offered.items() if spec}
        if offered.get(InputTopic.DEPTH) or not offered.get(InputTopic.POINTS):
            offered.pop(InputTopic.POINTS, None)  # a driver makes its cloud only for a subscriber, and at a cost
        self._allows_color = settings.rgb_enabled
        if (
            InputTopic.POINTS in offered
            and not settings.rgb_enabled
            and (self._cloud_has_color or not settings.colorless_points)
        ):
            del offered[InputTopic.POINTS]
            problems.append(
                f"{self._topics[InputTopic.POINTS]} is not subscribed to, because rgb_enabled is false and the cloud "
                f"{'has' if self._cloud_has_color else 'may have'} color. Publish a depth image on "
                f"{self._topics[InputTopic.DEPTH]}, or a cloud without color and set colorless_points"
            )
        if not settings.colorless_points or InputTopic.POINTS not in published:
            self._cloud_has_color = False
        current = {spec.input_topic: spec for spec in self._subscriptions}
        specs = {
            spec
            or current.get(input_topic)
            or SubscriptionSpec(input_topic, self._topics[input_topic], MESSAGE_TYPES[input_topic][0])
            for input_topic, spec in offered.items()
        }
        if InputTopic.TF_STATIC in offered:  # a volatile publisher must not hide what the others have latched
            specs.add(
                SubscriptionSpec(
                    InputTopic.TF_STATIC, self._topics[InputTopic.TF_STATIC], TRANSFORMS, reliable=True, latched=True
                )
            )
        for spec in self._subscriptions.keys() - specs:
            self._node.destroy_subscription(self._subscriptions.pop(spec))
        for spec in specs - self._subscriptions.keys():
            self._subscriptions[spec] = self._create_subscription(spec)
        for problem in set(problems) - set(self.problems):
            self._node.get_logger().warning(problem)
        self.problems = problems

    def destroy_subscriptions(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])

    def _on_message(self, input_topic: InputTopic, message: Message) -> None:
        if input_topic is InputTopic.POINTS and not self._allows_color and list_color_fields(message):
            self._cloud_has_color = True  # colorless_points is wrong, so the next update unsubscribes
        else:
            self._message_callback(input_topic, message)

    def _find_published_spec(self, input_topic: InputTopic, problems: list[str]) -> SubscriptionSpec | None:
        base = self._topics[input_topic]
        for topic in (
            (base, f"{base}/{TRANSPORT_SUFFIXES[input_topic]}") if input_topic in TRANSPORT_SUFFIXES else (base,)
        ):
            publishers = self._node.get_publishers_info_by_topic(topic)
            for message_type in MESSAGE_TYPES[input_topic]:
                if qos_profiles := [
                    publisher.qos_profile for publisher in publishers if publisher.topic_type == message_type
                ]:
                    return _match_qos(input_topic, topic, message_type, qos_profiles)
            if publishers:
                problems.append(
                    f"{topic}: it is {publishers[0].topic_type}, not {' or '.join(MESSAGE_TYPES[input_topic])}"
                )
        return None

    def _create_subscription(self, spec: SubscriptionSpec) -> Subscription:
        qos = QoSProfile(
            depth=QUEUE_DEPTHS.get(spec.input_topic, DEFAULT_QUEUE_DEPTH),
            reliability=ReliabilityPolicy.RELIABLE if spec.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if spec.latched else DurabilityPolicy.VOLATILE,
        )
        callback = functools.partial(self._on_message, spec.input_topic)
        return self._node.create_subscription(get_message_class(spec.type), spec.topic, callback, qos)


def _match_qos(input_topic: InputTopic, topic: str, message_type: str, qos_profiles: list[Any]) -> SubscriptionSpec:
    """Best effort loses many large messages, so images are reliable if every publisher is. They are never latched."""
    reliable = all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in qos_profiles)
    if input_topic in IMAGE_INPUTS:
        return SubscriptionSpec(input_topic, topic, message_type, reliable)
    latched = reliable and all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in qos_profiles)
    return SubscriptionSpec(input_topic, topic, message_type, reliable=latched, latched=latched)
