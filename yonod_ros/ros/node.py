"""The lifecycle node. It connects the components, and does none of their work."""

import contextlib
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rclpy
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from rclpy.utilities import remove_ros_args

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.core.node_settings import NodeSettings
from yonod_ros.core.privacy import ParameterEntry, list_argument_entries
from yonod_ros.core.settings import NODE_NAME
from yonod_ros.fusion.instances import FUSION_CANDIDATES
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.pipeline.pipeline import Pipeline, PipelineConfiguration, apply_configurations, prepare_configurations
from yonod_ros.ros.arguments import normalize_numeric_lists
from yonod_ros.ros.bond_heartbeat import BondHeartbeat
from yonod_ros.ros.camera_handler import ConfiguredCamera
from yonod_ros.ros.inference_worker import InferenceWorker
from yonod_ros.ros.log_handler import forward_log_to_ros
from yonod_ros.ros.map_server import MapServer
from yonod_ros.ros.parameters import declare_settings, get_parameter_values
from yonod_ros.ros.publishers import CameraPublishers
from yonod_ros.ros.subscriptions import prefix_topic, resolve_topics

SUCCESS = TransitionCallbackReturn.SUCCESS


class DetectorNode(LifecycleNode):
    """Configuring loads and warms up the model, and activating subscribes.

    `parameter_entries` are the assignments that the node was started with, for the privacy check.
    """

    def __init__(self, parameter_entries: Sequence[ParameterEntry] = (), **options: Any) -> None:
        super().__init__(NODE_NAME, **options)
        self.settings = declare_settings(self, parameter_entries)
        self._topics = {
            name: resolve_topics(self, name, camera_settings.camera)
            for name, camera_settings in self.settings.get_settings_by_camera().items()
        }
        self._cameras: list[ConfiguredCamera] = []
        self._map_server: MapServer | None = None
        self._bond: BondHeartbeat | None = None
        self._worker: InferenceWorker | None = None
        self._validated_update: tuple[NodeSettings, dict[Pipeline, PipelineConfiguration]] | None = None
        self.add_on_set_parameters_callback(self._validate_parameters)
        self.add_post_set_parameters_callback(self._apply_parameters)
        self._reject_invalid_transitions()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        pipelines: dict[str, Pipeline] = {}
        try:
            for name, camera_settings in self.settings.get_settings_by_camera().items():
                candidates = FUSION_CANDIDATES if camera_settings.uses_cooperation else None
                pipelines[name] = Pipeline(
                    settings=camera_settings, sharing=next(iter(pipelines.values()), None), candidates=candidates
                )
            if self.settings.common.map_frame:
                self._map_server = MapServer(self, self.settings.common)
        except Exception as error:  # rclpy would swallow it silently
            self.get_logger().error(f"cannot configure: {error}")
            return TransitionCallbackReturn.FAILURE
        for name, pipeline in pipelines.items():
            self._cameras.append(
                ConfiguredCamera(
                    name, self._topics[name], pipeline, publishers := CameraPublishers(self, name), self._map_server
                )
            )
            publishers.publish_model_info(pipeline)
            publishers.publish_modality(Modality.NONE)
        # ROS ignores a parameter file whose node name does not match, so say what has really been set.
        overrides = {**self.settings.common.get_overrides(), **self.settings.camera_overrides}
        summary = ", ".join(f"{name}={value}" for name, value in overrides.items()) or "none"
        detector = self._cameras[0].pipeline.detector
        detector.compile_batch_sizes(len(self._cameras))
        self.get_logger().info(f"{detector}; parameters set: {summary}")
        return SUCCESS

    # rclpy's executor polls each default QoS event handler for every message, which costs more than the messages do.
    def create_publisher(self, *arguments: Any, **options: Any) -> Publisher:
        options.setdefault("event_callbacks", PublisherEventCallbacks(use_default_callbacks=False))
        return super().create_publisher(*arguments, **options)

    def create_subscription(self, *arguments: Any, **options: Any) -> Subscription:
        options.setdefault("event_callbacks", SubscriptionEventCallbacks(use_default_callbacks=False))
        return super().create_subscription(*arguments, **options)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._worker = InferenceWorker(self, self._cameras)
        if self._map_server:
            self._map_server.is_active = True
        if not self.settings.common.autostart and BondHeartbeat.is_available():
            self._bond = BondHeartbeat(self)
        inputs = (InputTopic.RGB, InputTopic.RGB_INFO, InputTopic.DEPTH, InputTopic.DEPTH_INFO)
        topics = (
            f"{prefix_topic(name, input_topic.value)} is {camera_topics[input_topic]}"
            for name, camera_topics in self._topics.items()
            for input_topic in inputs
        )
        self.get_logger().info("active; " + ", ".join(topics))
        return SUCCESS

    def on_deactivate(self, state: LifecycleState | None = None) -> TransitionCallbackReturn:
        if self._worker:
            self._worker.close()
            self._worker = None
        if self._bond:
            self._bond.break_bond()
            self._bond = None
        if self._map_server:
            self._map_server.is_active = False
            self._map_server.save_if_changed()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState | None = None) -> TransitionCallbackReturn:
        self.on_deactivate()
        while self._cameras:
            self._cameras.pop().publishers.destroy_publishers()
        if self._map_server:
            self._map_server.close()
            self._map_server = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def _validate_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        """Check the new values and load the model that they name. A refusal changes nothing."""
        self._validated_update = None
        try:
            values = get_parameter_values(parameters)
            settings = self.settings.apply_overrides(values)
            if settings != self.settings or "model" in values:  # the same path may hold a rewritten model
                settings_by_camera = settings.get_settings_by_camera()
                settings_by_pipeline = {camera.pipeline: settings_by_camera[camera.name] for camera in self._cameras}
                with self._pause_worker():
                    configurations = prepare_configurations(settings_by_pipeline, check_model_files="model" in values)
                self._validated_update = settings, configurations
        except Exception as error:
            self.get_logger().warning(f"parameter refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply_parameters(self, _parameters: list[Parameter]) -> None:
        if self._validated_update is None:
            return
        (self.settings, configurations), self._validated_update = self._validated_update, None
        with self._pause_worker():
            apply_configurations(configurations)
            for camera in self._cameras:
                camera.publishers.publish_model_info(camera.pipeline)

    def _pause_worker(self) -> contextlib.AbstractContextManager[None]:
        return self._worker.pause_threads() if self._worker else contextlib.nullcontext()

    def _reject_invalid_transitions(self) -> None:
        """rclpy raises out of spin() for a transition that the current state does not have."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def change_state_or_refuse(
            request: ChangeState.Request, response: ChangeState.Response
        ) -> ChangeState.Response:
            try:
                return change_state(request, response)
            except RuntimeError:
                self.get_logger().warning(f"transition {request.transition.id} is not possible from this state")
                response.success = False
                return response

        service.callback = change_state_or_refuse


def run_node(arguments: Sequence[str], stop_requested: threading.Event) -> int:
    """Run the node with the ROS `arguments` until `stop_requested` is set, and return the exit status."""
    try:
        # rclpy's signal handler would shut the context down before the node has published its last state.
        with tempfile.TemporaryDirectory() as directory:
            normalized = list(normalize_numeric_lists(arguments, Path(directory)))
            if ignored := remove_ros_args([NODE_NAME, *normalized])[1:]:
                raise InputError(f"the node takes only ROS arguments, and ROS would ignore: {' '.join(ignored)}")
            rclpy.init(args=[NODE_NAME, *normalized], signal_handler_options=SignalHandlerOptions.NO)
        node = DetectorNode(list_argument_entries(arguments))
    except InputError:
        raise
    except Exception as error:  # rclpy's errors for bad arguments and parameter files share no base class
        raise InputError(f"ROS cannot start the node: {error}") from error
    try:
        with forward_log_to_ros(node):
            return _spin_node(node, stop_requested)
    finally:
        node.on_cleanup()
        node.destroy_node()
        rclpy.try_shutdown()


def _spin_node(node: DetectorNode, stop_requested: threading.Event) -> int:
    if node.settings.common.autostart and not (
        node.trigger_configure() == SUCCESS and node.trigger_activate() == SUCCESS
    ):
        return 1
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not stop_requested.is_set():
        try:
            executor.spin_once(timeout_sec=0.1)
        except Exception as error:  # such as a string in a message that is not UTF-8
            node.get_logger().error(f"a message or request was dropped: {error!r}", throttle_duration_sec=10)
    return 0
