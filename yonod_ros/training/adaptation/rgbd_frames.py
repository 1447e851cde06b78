"""A recording's color and depth images, synchronized and registered as the node does it."""

import logging
import math
from collections.abc import Iterator, Mapping

from tqdm import tqdm

from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP, Frame, Modality
from yonod_ros.core.geometry.view import create_view
from yonod_ros.data.recordings.playback import InjectedFaults, iterate_events
from yonod_ros.data.recordings.recording import Recording, summarize_read_errors
from yonod_ros.messages.input_topics import InputTopic, ReceivedMessage
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.pipeline import Pipeline, PipelineInput, detect_batch
from yonod_ros.pipeline.roll import select_quarter_turn
from yonod_ros.pipeline.roll_search import CHECK_PERIOD_S
from yonod_ros.sensors.frame_assembler import FrameAssembler
from yonod_ros.sensors.warning_registry import WarningRegistry

logger = logging.getLogger(__name__)


def iterate_rgbd_frames(recording: Recording, topics: Mapping[InputTopic, str], pipeline: Pipeline) -> Iterator[Frame]:
    """Yield every frame of `recording` that has both color and depth, with its up vector, turned upright.

    Args:
        recording: A bag or an image sequence.
        topics: The recording's topic for each input.
        pipeline: It has the settings of the robot. Its model is run only to find the roll without TF or an IMU.
    """
    config = pipeline.sensor_config
    assembler = FrameAssembler(topics, WarningRegistry(), pipeline.gravity_resolver)
    decision, checked_at = Decision.from_forced(pipeline.detector.modalities[-1]), -math.inf
    message_count = sum(recording.topics[topic].message_count for topic in topics.values())
    events = iterate_events(recording, topics, InjectedFaults())
    with tqdm(events, "reading", message_count, leave=False, unit="message", disable=None) as progress_bar:
        for event in progress_bar:
            assembler.receive_messages([ReceivedMessage(event.input_topic, event.message, event.seconds)], config)
            status = assembler.get_status(event.seconds, minute_of_day=0, config=config)
            if status is None or status.valid_depth_fraction is None or status.pairing_fault:
                continue
            while captured_frame := assembler.pop_frame(Modality.CPPM, config, drop_stale_frames=False):
                frame = captured_frame.frame
                if captured_frame.up_source == "depth" and event.seconds - checked_at >= CHECK_PERIOD_S:
                    [result] = detect_batch([PipelineInput(pipeline, frame, decision, captured_frame.up_source)])
                    frame, checked_at = frame.replace_up(result.up or HORIZONTAL_CAMERA_UP), event.seconds
                view = frame.up and create_view(frame, select_quarter_turn(frame.up), allow_equidistant=False)
                yield view.transform_frame(frame) if view else frame
    for read_error in summarize_read_errors(recording):
        logger.warning(read_error)
