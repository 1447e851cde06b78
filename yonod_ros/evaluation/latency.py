"""Times whole frames, from ROS messages to the result."""

import time
from collections.abc import Sequence

import numpy as np

from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.camera import Size
from yonod_ros.data.simulation.bedroom import BEDROOM_FRAME_ID, render_bedroom_view
from yonod_ros.messages.input_topics import InputTopic, ReceivedMessage
from yonod_ros.messages.types import NANOSECONDS_PER_SECOND
from yonod_ros.messages.typestore import create_frame_messages, create_header, create_tf_message
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.pipeline.stream_processor import StreamProcessor

RATE_HZ = 30
WARM_UP_FRAME_COUNT = 10
VIEW_SWEEP = (*range(20, 28), *range(28, 20, -1))  # back and forth, where the simulated camera moves fastest
BASELINE_M = 0.015


def measure_latency(
    pipeline: Pipeline, modalities: Sequence[Modality], size: Size, frame_count: int, native_depth: bool
) -> dict[str, dict[str, float]]:
    """Return p50 and p99 in milliseconds for each of `modalities`, over `frame_count` simulated views of `size`.

    No sensor supplies up, so its estimation is included. With `native_depth`, so is registration.
    """
    views = {view: render_bedroom_view(view, size).frame for view in set(VIEW_SWEEP)}
    depth_frame = "depth_optical_frame" if native_depth else BEDROOM_FRAME_ID
    timings = {}
    for modality in modalities:
        pipeline.configure(modality=modality.value)
        stream = StreamProcessor(
            pipeline, {input_topic: input_topic.value for input_topic in InputTopic}, drop_stale_frames=True
        )
        extrinsics = create_tf_message(
            create_header(0, BEDROOM_FRAME_ID), "depth_optical_frame", np.eye(3), (BASELINE_M, 0, 0)
        )
        stream.receive_messages([ReceivedMessage(InputTopic.TF_STATIC, extrinsics, 0.0)])
        times = []
        for frame_index in range(1, WARM_UP_FRAME_COUNT + frame_count + 1):
            view, now = views[VIEW_SWEEP[frame_index % len(VIEW_SWEEP)]], frame_index / RATE_HZ
            color_header, depth_header = (
                create_header(round(now * NANOSECONDS_PER_SECOND), frame) for frame in (BEDROOM_FRAME_ID, depth_frame)
            )
            incoming = create_frame_messages(color_header, view, depth_header)
            start_time = time.perf_counter()
            stream.receive_messages(
                [ReceivedMessage(input_topic, message, now) for input_topic, message in incoming.items()]
            )
            frame_result = stream.process_next_frame(now, now)
            elapsed = time.perf_counter() - start_time
            times.append((elapsed * 1000, (elapsed - pipeline.detector.predictor.network_time_s) * 1000))
            assert frame_result is not None and frame_result.result.modality is modality
        (p50, outside), (p99, _) = np.percentile(times[WARM_UP_FRAME_COUNT:], [50, 99], axis=0).round(2).tolist()
        timings[modality.value] = {"p50": p50, "p99": p99, "outside_network_p50": outside}
    return timings
