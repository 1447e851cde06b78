"""Replay of recordings that state their depth units or extrinsics, and with simulated color faults."""

import dataclasses
import itertools
import json

import cv2
import numpy as np
import pytest

from test_support.bags import create_bag_records, write_bag
from test_support.commands import run_cli
from test_support.frames import downsample_frame
from test_support.messages import create_header_at, create_image_message, create_info_message
from yonod_ros.core.image_files import write_rgb
from yonod_ros.messages.typestore import create_message, create_tf_message


@pytest.fixture(scope="module")
def frame(bedroom_view):
    return downsample_frame(bedroom_view.frame)


def replay_lines(source, output_directory, *options):
    assert run_cli("replay", source, "--out", output_directory, "--overwrite", *options) == 0
    return [json.loads(line) for line in (output_directory / "detections.jsonl").read_text().splitlines()]


def replay_bed_center(source, output_directory, *options):
    detections = replay_lines(source, output_directory, *options)[-1]["detections"]
    return next(detection["center"] for detection in detections if detection["label"] == "bed")


@pytest.fixture(scope="module")
def expected_center(frame, tmp_path_factory):
    directory = tmp_path_factory.mktemp("expected")
    return replay_bed_center(write_bag(directory / "bag", create_bag_records(frame, 2)), directory / "out")


def test_tum_directory_uses_stated_units_and_names_assumed_ones(frame, expected_center, tmp_path, capsys):
    write_rgb(tmp_path / "color.png", frame.rgb)
    cv2.imwrite(str(tmp_path / "depth.png"), np.rint(frame.depth * 1000).astype(np.uint16))
    (tmp_path / "rgb.txt").write_text("1.0 color.png\n1.1 color.png\n")
    (tmp_path / "depth.txt").write_text("1.0 depth.png\n1.1 depth.png\n")
    for stated, options in (({"depth_units_per_metre": 1000}, ()), ({}, ("--depth-units-per-metre", 1000))):
        (tmp_path / "intrinsics.json").write_text(json.dumps(frame.intrinsics._asdict() | stated))
        assert replay_bed_center(tmp_path, tmp_path / "out", *options) == pytest.approx(expected_center, abs=0.02)
    assert not capsys.readouterr().err
    replay_lines(tmp_path, tmp_path / "out")
    assert "assumed to have 5000 units per meter" in capsys.readouterr().err


def test_realsense_viewer_bag_gives_its_units_and_extrinsics(frame, expected_center, tmp_path):
    """The depth camera is 0.3 m behind the color camera, so its values are larger by that."""
    depth = np.rint((frame.depth + 0.3) * 4000).astype(np.uint16)
    rows, columns = np.indices(depth.shape)
    cx, cy = frame.intrinsics[2:]
    shrink = frame.depth / (frame.depth + 0.3)
    moved_depth = np.zeros_like(depth)
    moved_depth[np.rint((rows - cy) * shrink + cy).astype(int), np.rint((columns - cx) * shrink + cx).astype(int)] = (
        depth
    )
    units = create_message("std_msgs/msg/Float32", data=0.00025)
    records = [("/device_0/sensor_0/option/Depth_Units/value", 1.0, units)]
    streams = [("/device_0/sensor_0/Depth_0", moved_depth, 0), ("/device_0/sensor_1/Color_0", frame.rgb, -0.3)]
    for stream, _, offset in streams:
        transform = create_tf_message(create_header_at(), "", np.eye(3), (0, 0, offset)).transforms[0].transform
        info = dataclasses.replace(create_info_message(frame.intrinsics, frame.size), header=create_header_at(0, ""))
        records += [(f"{stream}/tf/0", 1.0, transform), (f"{stream}/info/camera_info", 1.0, info)]
    for stamp, (stream, pixels, _) in itertools.product((1.0, 1.1), streams):
        records.append((f"{stream}/image/data", stamp, create_image_message(pixels, stamp, "0")))
    bag = write_bag(tmp_path / "viewer.bag", records, "ros1")
    assert replay_bed_center(bag, tmp_path / "out") == pytest.approx(expected_center, abs=0.12)


def test_color_fault_applies_within_its_span(frame, tmp_path):
    bag = write_bag(tmp_path / "bag", create_bag_records(frame, 25))
    lines = replay_lines(bag, tmp_path / "out", "--color-fault", "gain=0.25:0.55")
    assert [reason for reason, _ in itertools.groupby(line["reason"] for line in lines)] == [
        "day",
        "noisy colour",
        "day",
    ]
    assert "gain from 0.25 to 0.55 s" in (tmp_path / "out/report.html").read_text()


def test_unknown_color_fault_suggests_closest(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_cli("replay", "simulated", "--out", tmp_path, "--color-fault", "projecter=1:")
    assert "projector" in capsys.readouterr().err.splitlines()[-1]
