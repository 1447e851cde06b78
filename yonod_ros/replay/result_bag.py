"""Writes what the node would have published, as an MCAP bag."""

from pathlib import Path

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from yonod_ros.core.frame import Modality
from yonod_ros.messages.builders import (
    build_detection_3d_array,
    build_detection_array,
    build_header,
    build_image,
    build_label_info,
)
from yonod_ros.messages.types import STRING, Message
from yonod_ros.messages.typestore import create_header, create_message, load_typestore, serialize_message
from yonod_ros.pipeline.postprocessing import FrameResult

_UNSET_DURATION = QosTime(0, 0)
_LATCHED_QOS = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _UNSET_DURATION,
    _UNSET_DURATION,
    QosLiveliness.AUTOMATIC,
    _UNSET_DURATION,
    False,
)


class ResultBag:
    def __init__(self, directory: Path, labels: tuple[str, ...], threshold: float) -> None:
        self._writer = Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._labels, self._threshold = labels, threshold
        self._connections: dict[str, Connection] = {}
        self._modality: Modality | None = None

    def write_step(self, time_ns: int, modality: Modality, frame_result: FrameResult | None) -> None:
        """Write the messages of one step at `time_ns`: `modality` if it has changed, and any `frame_result`."""
        if self._modality is None:
            self._write_message(
                "/label_info",
                time_ns,
                build_label_info(create_message, create_header(time_ns, ""), self._labels, self._threshold),
            )
        if modality is not self._modality:
            self._modality = modality
            self._write_message("/modality", time_ns, create_message(STRING, data=modality.value))
        if frame_result:
            header = build_header(
                create_message, frame_result.captured_frame.header.stamp, frame_result.captured_frame.frame_id
            )
            self._write_message(
                "/detections", time_ns, build_detection_array(create_message, header, frame_result.result.detections)
            )
            if frame_result.target_transform:
                target_header = build_header(
                    create_message, frame_result.captured_frame.header.stamp, frame_result.target_transform.frame_id
                )
                self._write_message(
                    "/detections_3d",
                    time_ns,
                    build_detection_3d_array(create_message, target_header, frame_result.detections_3d),
                )
            if frame_result.result.masks is not None:
                self._write_message("/masks", time_ns, build_image(create_message, header, frame_result.result.masks))

    def close(self) -> None:
        self._writer.close()

    def _write_message(self, topic: str, time_ns: int, message: Message) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic,
                message.__msgtype__,
                typestore=load_typestore(),
                offered_qos_profiles=[_LATCHED_QOS] if topic in ("/label_info", "/modality") else [],
            )
        self._writer.write(self._connections[topic], time_ns, serialize_message(message))
