"""No command loses an earlier output."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import pytest

from test_support.bags import create_bag_records, write_bag
from test_support.commands import run_cli
from test_support.frames import downsample_frame
from yonod_ros.core.image_files import read_rgb, write_rgb
from yonod_ros.data.recordings.bags import Bag

REPLAY_FILES = {"detections.jsonl", "detections", "report.html", "video.mp4"}


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def bag(bedroom_view, tmp_path):
    return write_bag(tmp_path / "bag", create_bag_records(downsample_frame(bedroom_view.frame), 3))


@pytest.mark.parametrize("command", [("detect",), ("encode", "--modality", "rgb")])
def test_image_is_replaced_only_with_overwrite(bedroom_view, tmp_path, capsys, command):
    write_rgb(tmp_path / "rgb.png", bedroom_view.frame.rgb)
    (output_path := tmp_path / "out.png").write_text("earlier")
    arguments = (*command, "--rgb", tmp_path / "rgb.png", "--out", output_path)
    assert run_cli(*arguments) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run_cli(*arguments, "--overwrite", "--model", "missing") == 2
    assert output_path.read_text() == "earlier"
    assert run_cli(*arguments, "--overwrite") == 0
    assert read_rgb(output_path).std() > 10


def test_demo_refuses_existing_video_and_numbers_default_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("demo.mp4").write_text("earlier")
    output_paths = []
    monkeypatch.setattr(
        "yonod_ros.ros.demo.single_camera.run_demo", lambda *arguments: output_paths.append(arguments[-1])
    )
    assert run_cli("demo", "--out", "demo.mp4") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run_cli("demo") == run_cli("demo", "--out", "demo.mp4", "--overwrite") == 0
    assert output_paths == [Path("demo-2.mp4"), Path("demo.mp4")]


@pytest.mark.parametrize(
    "options", [("--model", "missing"), ("--drop-rgb", "0:", "--drop-depth", "0:"), ("--truth", "x")]
)
def test_failed_replay_keeps_earlier_results(bag, tmp_path, options):
    assert run_cli("replay", bag, "--out", tmp_path / "out", "--video") == 0
    earlier_files = read_tree(tmp_path / "out")
    assert run_cli("replay", bag, "--out", tmp_path / "out", "--overwrite", *options) == 2
    assert len(earlier_files) == 5
    assert earlier_files.items() <= read_tree(tmp_path / "out").items()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_replay_leaves_valid_partial_results(tmp_path, signal_number):
    command = [sys.executable, "-m", "yonod_ros", "replay", "simulated", "--video", "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not any(path.stat().st_size for path in tmp_path.glob("*/detections.jsonl")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal_number)
    assert process.returncode == 130
    assert {path.name for path in tmp_path.iterdir()} == REPLAY_FILES
    results = [json.loads(line) for line in (tmp_path / "detections.jsonl").read_text().splitlines()]
    assert 0 < len(results) < 300
    assert Bag(tmp_path / "detections").topics["/detections"].message_count >= len(results)
    assert cv2.VideoCapture(str(tmp_path / "video.mp4")).read()[0]
    assert "interrupted" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: " + "[" * 600 + "]" * 600, "a: " + "{a: " * 600 + "1" + "}" * 600])
def test_deeply_nested_file_gives_message_and_status_2(tmp_path, capsys, text):
    (path := tmp_path / "nested.yaml").write_text(text)
    for arguments in (("replay", "simulated", "--out", tmp_path / "out", "--params", path), ("train", path)):
        assert run_cli(*arguments) == 2
        assert "nesting depth" in capsys.readouterr().err
