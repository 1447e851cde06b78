"""`make soak`: runs the node at 30 Hz through random faults, and fails if it exits, grows or slows down.

Usage: python -m bench.soak [MINUTES]
"""

import dataclasses
import random
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
from lifecycle_msgs.msg import Transition
from rclpy.qos import qos_profile_sensor_data
from vision_msgs.msg import Detection2DArray

from test_support.frames import dim_image, downsample_frame
from test_support.live_node import CAMERA_INPUTS, LiveNode
from test_support.messages import create_camera_messages
from yonod_ros import Frame
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.messages.input_topics import InputTopic
from yonod_ros.messages.types import get_timestamp

WINDOW_COUNT = 10  # the first is warm-up
MAX_MEMORY_GROWTH = 1.05
MAX_LATENCY_GROWTH = 1.2
BAD_FIELDS = [{"step": 3}, {"encoding": "nonsense"}, {"width": 2**31}, {"data": np.zeros(5, np.uint8)}]
DEFAULTS = {"modality": "auto", "rgb_enabled": True, "score_threshold": -1, "classes": "", "up_source": "auto"}
PARAMETER_CHANGES = [
    *({"modality": name} for name in ("rgb", "dhs", "cppm", "sonar")),
    {"rgb_enabled": False},
    {"score_threshold": 0.1},
    {"classes": ["bed"]},
    {"up_source": "depth"},
    {"model": "/no/such/model"},
]


class SoakTest:
    def __init__(self, node):
        self.node, self.rng = node, random.Random(0)
        self.latencies, self.faults = [], Counter()
        self.clock_offset, self.threads = 0.0, 0
        self.day = [render_bedroom_view(view).frame for view in range(0, 60, 10)]
        self.night = [Frame(dim_image(frame.rgb), frame.depth, frame.intrinsics) for frame in self.day]
        node.node.create_subscription(Detection2DArray, "detections", self.on_detections, 10)
        node.advertise_camera()

    def on_detections(self, message):
        if (
            0 < (latency := time.time() + self.clock_offset - get_timestamp(message.header)) < 50
        ):  # older ones precede a time jump
            self.latencies.append(latency * 1000)

    def stream_frame(self, frames=None, corrupted_input=None, **sensors):
        def create_messages(now):
            messages = create_camera_messages(
                (frames or self.day)[int(now) % len(self.day)], now + self.clock_offset, **sensors
            )
            if corrupted_input and self.rng.random() < 0.5:
                messages[corrupted_input] = dataclasses.replace(
                    messages[corrupted_input], **self.rng.choice(BAD_FIELDS)
                )
            return messages

        self.node.set_message_source(create_messages)

    def stop_sensors(self):
        self.stream_frame(**self.rng.choice([{"rgb": False}, {"depth": False}, {"rgb": False, "depth": False}]))

    def turn_lights_off(self):
        self.stream_frame(self.night)

    def corrupt_frames(self):
        self.stream_frame(corrupted_input=self.rng.choice([InputTopic.RGB, InputTopic.DEPTH]))

    def change_image_size(self):
        self.stream_frame([downsample_frame(frame) for frame in self.day])

    def jump_back_in_time(self):
        self.clock_offset -= 100

    def restart_driver(self):
        self.node.set_message_source(None)
        for input_topic in CAMERA_INPUTS:
            self.node.unadvertise_topic(input_topic)
        self.node.advertise_camera(self.rng.choice([10, qos_profile_sensor_data]))
        self.stream_frame()

    def change_parameter(self):
        self.node.set_parameters(**self.rng.choice(PARAMETER_CHANGES))

    def reload_model(self):
        self.threads = 4 - self.threads  # 0 and 4 give the same thread count here
        assert self.node.set_parameters(threads=self.threads).successful

    def reactivate_node(self):
        assert self.node.change_state(Transition.TRANSITION_DEACTIVATE)
        assert self.node.change_state(Transition.TRANSITION_ACTIVATE)

    def inject_fault(self):
        """Inject a random fault, end it, and wait for the node to recover."""
        frequent_faults = [
            self.stop_sensors,
            self.turn_lights_off,
            self.corrupt_frames,
            self.restart_driver,
            self.change_parameter,
        ]
        fault = self.rng.choice(
            frequent_faults * 3
            + [self.change_image_size, self.jump_back_in_time, self.reload_model, self.reactivate_node]
        )
        self.faults[fault.__name__] += 1
        fault()
        time.sleep(self.rng.uniform(0.1, 3))
        self.node.set_parameters(**DEFAULTS)
        self.stream_frame()
        time.sleep(self.rng.uniform(1.5, 3))
        result_count = len(self.latencies)
        self.node.assert_eventually(
            lambda: self.node.status["modality"] == "cppm" and len(self.latencies) > result_count, "recovery"
        )
        self.node.detections.clear()


def read_resident_memory_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def main(minutes):
    rows = []
    with closing(LiveNode(rate_hz=30)) as node:
        soak = SoakTest(node)
        soak.stream_frame()
        node.wait_until(lambda: soak.latencies, "a first detection")
        print("minute  frames  memory (MB)  p50 (ms)  p99 (ms)")
        start = time.monotonic()
        for window in range(1, WINDOW_COUNT + 1):
            memory, soak.latencies = [], []
            while time.monotonic() - start < window * minutes * 60 / WINDOW_COUNT:
                soak.inject_fault()
                memory.append(read_resident_memory_mb(node.process))
            rows.append((np.median(memory), *np.percentile(soak.latencies, [50, 99])))
            print(
                f"{window * minutes / WINDOW_COUNT:6.1f}{len(soak.latencies):8}",
                *(f"{x:10.1f}" for x in rows[-1]),
                flush=True,
            )
    print(f"{soak.faults.total()} faults: {dict(soak.faults)}")
    memory, latency, _ = np.array(rows[1:]).T
    assert node.process.returncode == 0
    assert "Traceback" not in node.log, node.log
    assert memory.max() <= MAX_MEMORY_GROWTH * memory[0], "memory grew"
    assert latency[-3:].mean() <= MAX_LATENCY_GROWTH * latency[:3].mean(), "latency grew"


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 30)
