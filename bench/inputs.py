"""`make bench-inputs`: times a CPPM frame from each type of input, at 640x480 and at ten times the pixels."""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from bench.peers import load_real_frames, render_simulated_frames
from test_support.frames import convert_to_millimeters, unproject_frame
from test_support.messages import (
    create_camera_messages,
    create_cloud_message,
    create_compressed_image,
    encode_png,
    encode_rvl,
    pack_depth_header,
)
from yonod_ros import Frame, Pipeline
from yonod_ros.cli.printing import print_table
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.messages.input_topics import InputTopic, ReceivedMessage
from yonod_ros.pipeline.stream_processor import StreamProcessor
from yonod_ros.visualization.drawing import draw_result

SIZES = ((640, 480), (2024, 1518))
FRAME_COUNT = 30


def resize_frame(parts: tuple, size: tuple[int, int]) -> Frame:
    rgb, depth, intrinsics, _ = parts
    resized_intrinsics = Intrinsics(*intrinsics).apply_scale(size[0] / rgb.shape[1], size[1] / rgb.shape[0])
    return Frame(cv2.resize(rgb, size), cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST), resized_intrinsics)


def create_input_variants(frame: Frame) -> dict[str, dict]:
    raw, depth, points = create_camera_messages(frame, 1), convert_to_millimeters(frame.depth), unproject_frame(frame)
    jpeg = raw | {
        InputTopic.RGB: create_compressed_image(
            "rgb8; jpeg compressed bgr8", cv2.imencode(".jpg", frame.rgb[..., ::-1])[1]
        )
    }
    return {
        "raw images": raw,
        "JPEG and PNG": jpeg
        | {
            InputTopic.DEPTH: create_compressed_image(
                "16UC1; compressedDepth png", pack_depth_header() + encode_png(depth)
            )
        },
        "JPEG and RVL": jpeg
        | {
            InputTopic.DEPTH: create_compressed_image(
                "16UC1; compressedDepth rvl", pack_depth_header() + encode_rvl(depth)
            )
        },
        "an organized cloud": {InputTopic.POINTS: create_cloud_message(points, frame.rgb)},
        "color and an unorganized cloud": create_camera_messages(frame, 1, depth=False)
        | {InputTopic.POINTS: create_cloud_message(points[frame.depth > 0][None])},
    }


def measure_median_ms(pipeline: Pipeline, messages: dict, draws_debug_image: bool = False) -> str:
    stream = StreamProcessor(
        pipeline, {input_topic: input_topic.value for input_topic in InputTopic}, drop_stale_frames=True
    )
    times = []
    for frame_number in range(1, FRAME_COUNT + 1):
        for message in messages.values():
            message.header.stamp.sec, message.header.stamp.nanosec = 1, frame_number * 33_000_000
        start_time = time.perf_counter()
        stream.receive_messages(
            [ReceivedMessage(input_topic, message, frame_number / 30) for input_topic, message in messages.items()]
        )
        if frame_result := stream.process_next_frame(frame_number / 30, 0):
            if draws_debug_image:
                draw_result(frame_result.captured_frame.frame, frame_result.result)
            times.append(time.perf_counter() - start_time)
    return f"{np.median(times) * 1000:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, metavar="DIR", help="a 7-Scenes sequence (default: a simulated room)")
    directory = parser.parse_args().frames
    enable_memory_reuse()  # as the node does
    parts = (load_real_frames(directory) if directory else render_simulated_frames())[0]
    pipeline = Pipeline(modality="cppm")
    columns = [create_input_variants(resize_frame(parts, size)) for size in SIZES]
    rows = [
        [variant_name, *(measure_median_ms(pipeline, variants[variant_name]) for variants in columns)]
        for variant_name in columns[0]
    ]
    rows.append(
        [
            "raw images, and debug/image drawn",
            *(measure_median_ms(pipeline, variants["raw images"], True) for variants in columns),
        ]
    )
    print_table([["median ms", *(f"{width}x{height}" for width, height in SIZES)], *rows])


if __name__ == "__main__":
    main()
