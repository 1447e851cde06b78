"""`make bench-node`: times the live node over DDS, with its cameras in another process on the same cores."""

import argparse
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from vision_msgs.msg import Detection2DArray

from bench.peers import load_real_frames, render_simulated_frames
from bench.soak import read_resident_memory_mb
from test_support.live_node import CAMERA_INPUTS, LiveNode
from test_support.messages import create_camera_messages, create_header_at
from yonod_ros import Frame, Pipeline
from yonod_ros.messages.input_topics import MESSAGE_TYPES
from yonod_ros.messages.types import DETECTIONS_3D, IMAGE, get_timestamp
from yonod_ros.ros.message_classes import get_message_class
from yonod_ros.ros.subscriptions import prefix_topic

OTHER_TOPICS = {"detections_3d": DETECTIONS_3D, "markers": "visualization_msgs/msg/MarkerArray", "debug/image": IMAGE}
WARM_UP_S = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, metavar="DIR", help="a 7-Scenes sequence (default: a simulated room)")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--cameras", type=int, default=1)
    parser.add_argument("--rate", type=float, default=30, help="of each camera, in Hz")
    parser.add_argument("--also", nargs="*", choices=OTHER_TOPICS, default=[], help="subscribe to these too")
    options = parser.parse_args()
    frames = [
        Frame(*parts[:3])
        for parts in (load_real_frames(options.frames) if options.frames else render_simulated_frames())
    ]
    message_sets = [create_camera_messages(frame, 1) for frame in frames]
    names = [f"camera{index}" for index in range(options.cameras)] if options.cameras > 1 else [""]
    Pipeline().detector.compile_batch_sizes(len(names))  # warms the cache
    published_stamps, arrivals = [], {name: [] for name in names}

    def create_messages(stamp: float) -> dict:
        published_stamps.append(stamp)
        for message in (messages := message_sets[int(stamp) % len(message_sets)]).values():
            message.header = create_header_at(stamp)
        return {prefix_topic(name, input_topic): message for name in names for input_topic, message in messages.items()}

    def record_arrival(name: str, message: Detection2DArray) -> None:
        arrivals[name].append((get_timestamp(message.header), time.time()))

    start_time = time.time()
    with closing(LiveNode("-p", f"cameras:='{','.join(names)}'", rate_hz=options.rate)) as node:
        for name in names:
            node.node.create_subscription(
                Detection2DArray, prefix_topic(name, "detections"), partial(record_arrival, name), 10
            )
            for topic in options.also:
                node.node.create_subscription(
                    get_message_class(OTHER_TOPICS[topic]), prefix_topic(name, topic), id, 2, raw=True
                )
            for input_topic in CAMERA_INPUTS:
                node.advertise_topic(prefix_topic(name, input_topic), MESSAGE_TYPES[input_topic][0])
        node.set_message_source(create_messages)
        node.wait_until(lambda: all(arrivals.values()), "a first detection")
        measurement_start = time.time() + WARM_UP_S
        time.sleep(WARM_UP_S + options.seconds + 1)
        memory, status = read_resident_memory_mb(node.process), node.status

    count = sum(measurement_start <= stamp < measurement_start + options.seconds for stamp in published_stamps)
    print(f"{status['model']} on {status['backend']} {status['precision']}, in {status['modality']}")
    startup_s = arrivals[names[0]][0][1] - start_time
    print(f"first detection {startup_s:.1f} s after the process started; {memory:.0f} MB resident")
    for camera_arrivals in arrivals.values():
        latencies = [
            (arrival_time - stamp) * 1000
            for stamp, arrival_time in camera_arrivals
            if measurement_start <= stamp < measurement_start + options.seconds
        ]
        p50, p99 = np.percentile(latencies, [50, 99])
        print(
            f"{len(latencies)} of {count} frames answered; from stamp to subscriber p50 {p50:.1f} ms, p99 {p99:.1f} ms"
        )


if __name__ == "__main__":
    main()
