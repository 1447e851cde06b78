"""The commands that process a single frame, and the reporting of errors."""

import json

import cv2
import numpy as np
import pytest

from test_support.commands import run_cli
from test_support.detections import compute_iou, get_ground_truth_box
from test_support.frames import convert_to_millimeters, dim_image
from yonod_ros import Frame, Modality
from yonod_ros.core.image_files import read_rgb, write_rgb
from yonod_ros.core.model_spec import PAPER_ENCODING
from yonod_ros.encoding.encoder import Encoder, convert_to_array


@pytest.fixture
def depth_options(bedroom_view, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rgb(tmp_path / "día.png", bedroom_view.frame.rgb)
    write_rgb(tmp_path / "night.png", dim_image(bedroom_view.frame.rgb))
    cv2.imwrite("depth.png", convert_to_millimeters(bedroom_view.frame.depth))
    (tmp_path / "empty.png").touch()
    return ["--depth", "depth.png", "--intrinsics", *bedroom_view.frame.intrinsics]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--rgb", "día.png"], ("cppm", "day")),
        (["--rgb", "night.png"], ("dhs", "dark")),
        ([], ("dhs", "no colour")),
        (["--rgb", "día.png", "--modality", "RGB"], ("rgb", "forced")),
    ],
)
def test_detect_prints_json_and_saves_image(depth_options, bedroom_view, capsys, tmp_path, options, expected):
    assert run_cli("detect", *depth_options, *options, "--json", "--out", "boxes.png") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["modality"], result["reason"]) == expected
    assert any(
        detection["label"] == "bed" and compute_iou(detection["box"], get_ground_truth_box(bedroom_view, "bed")) > 0.5
        for detection in result["detections"]
    )
    assert read_rgb(tmp_path / "boxes.png").mean() > 60


def test_encode_saves_network_input(depth_options, bedroom_view, tmp_path):
    common = ["encode", *depth_options, "--rgb", "día.png", "--up", 0, -1, -0.2, "--modality", "cppm", "--out"]
    assert run_cli(*common, "paper.png", "--recipe", "paper") == run_cli(*common, "model.png") == 0
    frame = Frame(
        bedroom_view.frame.rgb,
        convert_to_millimeters(bedroom_view.frame.depth),
        bedroom_view.frame.intrinsics,
        (0, -1, -0.2),
    )
    assert np.array_equal(
        read_rgb(tmp_path / "paper.png"),
        convert_to_array(Encoder(PAPER_ENCODING).encode_frame(frame, Modality.CPPM)[0]),
    )
    assert read_rgb(tmp_path / "model.png").shape == (288, 384, 3)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("detect", "give --rgb, --depth or both"),
        ("detect --rgb missing.png", "missing.png: No such file"),
        ("detect --rgb empty.png", "empty.png: not an image"),
        ("detect --depth depth.png", "needs --intrinsics"),
        ("detect --depth night.png --intrinsics 500 500 320 240", "got 3 of uint8"),
        ("detect --rgb día.png --modality dhs", "dhs is forced, but: no depth"),
        ("detect --rgb día.png --out día.png", "would be overwritten"),
        ("detect --rgb día.png --out boxes", "must end in an image format"),
        ("encode --rgb día.png --modality cppm --out x.png", "needs a depth image"),
        ("eval . --out scores", "is not a dataset"),
        ("train yonod-n", "dataset is missing"),
        ("train yonod-n dataset=. stps=1", "did you mean 'steps'"),
        ("replay . --out results", "not a bag"),
        ("bench --size 9000 9000", "the limit is"),
        ("node modality:=dhs", "takes only ROS arguments"),
    ],
)
def test_user_error_is_one_line_with_status_2(depth_options, capsys, command, expected_message):
    assert run_cli(*command.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert expected_message in line


def test_bench_reports_each_modality(capsys):
    assert run_cli("bench", "--frames", 3, "--size", 160, 120, "--native-depth", "--json") == 0
    timings = json.loads(capsys.readouterr().out)
    assert list(timings) == ["rgb", "dhs", "cppm"]
    assert all(0 < row["p50"] <= row["p99"] for row in timings.values())
