"""`run_cli replay`, from bags and image sequences to its output files."""

import dataclasses
import itertools
import json
import os
import tracemalloc

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from test_support.bags import BAG_START_S, create_bag_records, write_bag
from test_support.commands import run_cli
from test_support.detections import get_ground_truth_box
from test_support.frames import convert_to_millimeters, downsample_frame, unproject_frame
from test_support.messages import (
    COLOR_FRAME_ID,
    create_camera_messages,
    create_cloud_message,
    create_compressed_image,
    create_header_at,
    create_image_message,
    encode_png,
    pack_depth_header,
)
from yonod_ros import Detection, Modality, Result
from yonod_ros.core.image_files import write_rgb
from yonod_ros.data.recordings.loading import open_recording
from yonod_ros.data.simulation.bedroom import create_bedroom_camera
from yonod_ros.messages.builders import build_detection_array
from yonod_ros.messages.typestore import create_message, create_tf_message
from yonod_ros.replay.ground_truth import ReplayEvaluator


@pytest.fixture(scope="module")
def frame(bedroom_view):
    return downsample_frame(bedroom_view.frame)


@pytest.fixture
def replay(tmp_path):
    """Return a function that runs a replay and returns the lines of detections.jsonl. It sets `out` and `report`."""
    directories = (tmp_path / f"out{index}" for index in itertools.count())

    def run_replay(source, *options):
        run_replay.out = next(directories)
        assert run_cli("replay", source, "--out", run_replay.out, *options) == 0
        run_replay.report = (run_replay.out / "report.html").read_text(encoding="utf-8")
        return [json.loads(line) for line in (run_replay.out / "detections.jsonl").read_text().splitlines()]

    return run_replay


def test_all_bag_formats_give_same_results(replay, frame, tmp_path):
    expected = replay(write_bag(tmp_path / "mcap", create_bag_records(frame)))
    assert [(line["stamp"], line["modality"]) for line in expected] == [
        (pytest.approx(BAG_START_S + frame_index / 10), "cppm") for frame_index in range(6)
    ]
    assert "bed" in {detection["label"] for detection in expected[0]["detections"]}
    assert replay(tmp_path / "mcap/mcap.mcap") == expected
    for name, storage, compression in (
        ("db", "sqlite3", None),
        ("zstd", "sqlite3", "FILE"),
        ("each", "sqlite3", "MESSAGE"),
        ("one.bag", "ros1", "LZ4"),
    ):
        assert replay(write_bag(tmp_path / name, create_bag_records(frame), storage, compression)) == expected


def test_outputs_are_deterministic_and_consistent(replay, frame, tmp_path):
    bag = write_bag(tmp_path / "in", create_bag_records(frame))
    replay(bag)
    first = replay.out
    lines = replay(bag, "--video")
    for name in ("detections.jsonl", "detections/detections.mcap"):
        assert (first / name).read_bytes() == (replay.out / name).read_bytes()
    with AnyReader([replay.out / "detections"]) as reader:  # with the definitions that the bag itself carries
        written = [
            (connection.topic, reader.deserialize(message_bytes, connection.msgtype))
            for connection, _, message_bytes in reader.messages()
        ]
    assert [topic for topic, _ in written] == ["/label_info", "/modality"] + ["/detections", "/detections_3d"] * 6
    last, expected = written[-2][1], lines[-1]["detections"][0]
    assert (last.header.frame_id, last.header.stamp.sec, last.header.stamp.nanosec) == (
        COLOR_FRAME_ID,
        1000,
        500_000_000,
    )
    assert last.detections[0].results[0].hypothesis.class_id == expected["label"]
    assert last.detections[0].bbox.size_x == pytest.approx(expected["box"][2] - expected["box"][0], abs=0.1)
    assert cv2.VideoCapture(str(replay.out / "video.mp4")).read()[1].shape == (240, 320, 3)
    assert "data:image/jpeg" in replay.report
    assert "http" not in replay.report


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [
        ("bag", "mcap", None),
        ("bag", "mcap", "STORAGE"),
        ("bag", "sqlite3", None),
        ("bag", "sqlite3", "MESSAGE"),
        ("a.bag.active", "ros1", None),
        ("a.bag", "ros1", "BZ2"),
    ],
)
def test_truncated_bag_is_read_up_to_corruption(replay, frame, tmp_path, capsys, name, storage, compression):
    bag = write_bag(tmp_path / name, create_bag_records(frame, 20), storage, compression)
    file = bag if bag.is_file() else next(bag.glob("bag.*"))
    os.truncate(file, int(file.stat().st_size * 0.6))
    if compression and bag.is_dir():
        (bag / "metadata.yaml").unlink()
    lines = replay(bag)
    assert 7 <= len(lines) <= 13
    assert [line["stamp"] for line in lines] == pytest.approx(BAG_START_S + np.arange(len(lines)) / 10)
    assert "truncated or damaged" in capsys.readouterr().err
    assert "truncated or damaged" in replay.report


@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.bag"])
def test_file_that_is_not_a_bag_is_rejected(tmp_path, capsys, name):
    (tmp_path / name).write_bytes(b"something else" * 100)
    assert run_cli("replay", tmp_path / name, "--out", tmp_path / "out") == 2
    assert "damaged, or not a bag" in capsys.readouterr().err


def test_existing_output_requires_overwrite(frame, tmp_path, capsys):
    command = ["replay", write_bag(tmp_path / "in", create_bag_records(frame, 2)), "--out", tmp_path]
    (tmp_path / "report.html").write_text("mine")
    assert run_cli(*command) == 2
    assert ("--overwrite" in capsys.readouterr().err, (tmp_path / "report.html").read_text()) == (True, "mine")
    assert run_cli(*command, "--overwrite") == run_cli(*command, "--overwrite") == 0
    assert (tmp_path / "in/in.mcap").exists()


def test_ambiguous_topics_are_listed_with_their_options(replay, frame, tmp_path, capsys):
    two_cameras = sorted(
        [*create_bag_records(frame, 2, "/front"), *create_bag_records(downsample_frame(frame), 2, "/back")],
        key=lambda record: record[1],
    )
    bag = write_bag(tmp_path / "in", two_cameras)
    assert run_cli("replay", bag, "--out", tmp_path / "out") == 2
    error = capsys.readouterr().err
    assert all(text in error for text in ("--rgb TOPIC", "--depth TOPIC", "/front/rgb/image", "/back/depth/image"))
    assert len(replay(bag, "--rgb", "back/rgb/image", "--depth", "/back/depth/image")) == 2
    assert "/back/depth/camera_info" in replay.report


def test_preset_selects_among_driver_topics(replay, frame, tmp_path):
    names = {
        "rgb/image": ["color/image_raw", "infra1/image_rect_raw"],
        "depth/image": ["depth/image_rect_raw", "aligned_depth_to_color/image_raw"],
    }
    names |= {"rgb/camera_info": ["color/camera_info"], "depth/camera_info": ["depth/camera_info"]}
    driver_records = [
        (f"/camera/camera/{name}", *rest)
        for topic, *rest in create_bag_records(frame, 2, "")
        for name in names[topic[1:]]
    ]
    assert len(replay(write_bag(tmp_path / "in", driver_records), "--camera", "realsense")) == 2


def test_compressed_topics_and_clouds_are_selected(replay, frame, tmp_path):
    raw = replay(write_bag(tmp_path / "raw", create_bag_records(frame, 1)))
    compressed_records = [record for record in create_bag_records(frame, 1) if "info" in record[0]] + [
        (
            "/camera/rgb/image/compressed",
            BAG_START_S + 0.002,
            create_compressed_image("png", encode_png(frame.rgb[..., ::-1]), BAG_START_S),
        ),
        (
            "/camera/depth/image/compressedDepth",
            BAG_START_S + 0.002,
            create_compressed_image(
                "16UC1; compressedDepth",
                pack_depth_header() + encode_png(convert_to_millimeters(frame.depth)),
                BAG_START_S,
            ),
        ),
    ]
    assert replay(write_bag(tmp_path / "packed", compressed_records)) == raw
    clouds = write_bag(
        tmp_path / "clouds",
        [
            (
                "/points",
                BAG_START_S + frame_index,
                create_cloud_message(unproject_frame(frame), frame.rgb, seconds=BAG_START_S + frame_index),
            )
            for frame_index in range(3)
        ],
    )
    assert [
        line["reason"]
        for line in replay(clouds, "--dark", "0.5:1.5", "--drop-rgb", "1.5:", "--sensor-timeout", 0.2)[:2]
    ] == ["day", "dark"]


def test_static_transforms_are_loaded_first(replay, frame, tmp_path):
    late = (
        "/tf_static",
        BAG_START_S + 9,
        create_tf_message(create_header_at(0, "base_link"), COLOR_FRAME_ID, create_bedroom_camera(20).rotation),
    )
    replay(write_bag(tmp_path / "in", [*create_bag_records(frame), late]))
    assert "tf (6 frames)" in replay.report


def test_injected_faults_switch_modality(replay, frame, tmp_path):
    bag = write_bag(tmp_path / "in", create_bag_records(frame, 30))
    lines = replay(bag, "--dark", "0.45:0.95", "--drop-rgb", "1.25:1.85", "--drop-depth", "2.35:", "--dwell-time", 0)
    assert [reason for reason, _ in itertools.groupby(line["reason"] for line in lines)] == [
        "day",
        "dark",
        "day",
        "no colour",
        "day",
        "no depth",
    ]
    assert [line["stamp"] for line in lines] == pytest.approx(BAG_START_S + np.arange(30) / 10)


def test_parameter_file_applies_and_options_override_it(replay, frame, tmp_path):
    (tmp_path / "p.yaml").write_text("yonod: {ros__parameters: {rgb_enabled: false, classes: [sofa]}}")
    [line] = replay(
        write_bag(tmp_path / "in", create_bag_records(frame, 1)), "--params", tmp_path / "p.yaml", "--classes", "bed"
    )
    assert (line["reason"], {detection["label"] for detection in line["detections"]}) == ("colour disabled", {"bed"})


def test_report_escapes_names(replay, frame, tmp_path):
    replay(write_bag(tmp_path / "<img src=x>", create_bag_records(frame, 1, "/<script>")))
    assert "<script>" not in replay.report
    assert "<img src=x>" not in replay.report


def test_ground_truth_topic_is_scored_per_modality(replay, frame, bedroom_view, tmp_path):
    ground_truth = [
        Detection("Bed", 1, get_ground_truth_box(bedroom_view, "bed") / 2),
        Detection("toilet", 1, (0, 0, 20, 20)),
        Detection("forklift", 1, (0, 0, 9, 9)),
    ]
    labels = [
        (
            "/truth",
            BAG_START_S + 5,
            build_detection_array(create_message, create_header_at(BAG_START_S + frame_index / 10), ground_truth),
        )
        for frame_index in (0, 1, 4, 40)
    ]
    bag = write_bag(tmp_path / "in", [*create_bag_records(frame), *labels])
    assert replay(bag, "--dark", "0.25:") == replay(bag, "--dark", "0.25:", "--truth", "truth")
    metrics = json.loads((replay.out / "metrics.json").read_text())
    assert {name: (scores["frames"], scores["groups"]["all"]["AP50"]) for name, scores in metrics.items()} == {
        "cppm": (2, 50),
        "dhs": (1, 50),
        "overall": (4, pytest.approx(37.5, abs=0.2)),
    }


def test_frames_without_usable_modality_are_reported(replay, frame, tmp_path):
    lines = replay(
        write_bag(tmp_path / "in", create_bag_records(frame, 20)),
        "--modality",
        "cppm",
        "--drop-depth",
        "0.55:",
        "--dark",
        "9:",
    )
    assert len(lines) == 6
    assert "14 images arrived while there was no usable modality (cppm is forced, but: no depth)" in replay.report
    assert "a fault starts after" in replay.report


def test_late_camera_info_applies_to_earlier_frames(replay, frame, tmp_path):
    late = [record for record in create_bag_records(frame) if "info" not in record[0] or record[1] > BAG_START_S + 0.4]
    assert [line["modality"] for line in replay(write_bag(tmp_path / "in", late))] == ["cppm"] * 6


def test_missing_part_of_split_bag_is_reported(replay, frame, tmp_path):
    metadata = write_bag(tmp_path / "in", create_bag_records(frame)) / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("  - in.mcap", "  - in.mcap\n  - in_1.mcap"))
    assert len(replay(tmp_path / "in")) == 6
    assert "one is missing or damaged" in replay.report


def test_input_bag_is_never_overwritten(frame, tmp_path):
    bag = write_bag(tmp_path / "detections", create_bag_records(frame, 1))
    before = (bag / "detections.mcap").read_bytes()
    assert run_cli("replay", bag, "--out", tmp_path, "--overwrite") == 2
    assert (bag / "detections.mcap").read_bytes() == before


def test_evaluator_scores_frame_nearest_to_label(tmp_path):
    coco_json = {"images": [{"id": 1, "file_name": "a.png", "stamp": 10}], "categories": [{"id": 1, "name": "bed"}]}
    coco_json["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": [100, 100, 40, 40]}]
    (tmp_path / "truth.json").write_text(json.dumps(coco_json))
    evaluator = ReplayEvaluator(str(tmp_path / "truth.json"), open_recording("simulated"), ("bed",))
    for frame_index in range(-3, 4):
        box = (100 + 30 * frame_index, 100, 140 + 30 * frame_index, 140)
        evaluator.add_result(Result(10 + frame_index / 90, Modality.RGB, "day", [Detection("bed", 0.9, box)]))
    assert evaluator.compute_metrics()["overall"]["classes"]["bed"]["AP"] == 100


def test_tum_directory_saved_on_windows_replays_with_coco_labels(replay, frame, bedroom_view, tmp_path, capsys):
    write_rgb(tmp_path / "rgb/first frame.png", frame.rgb)
    cv2.imwrite(str(tmp_path / "d.png"), (frame.depth * 5000).astype(np.uint16))
    (tmp_path / "rgb.txt").write_bytes(b"\xef\xbb\xbf# color\r\n\r\n12.5\trgb\\first frame.png \r\n13 lost.png\r\n")
    (tmp_path / "depth.txt").write_text("12.504 d.png")
    (tmp_path / "intrinsics.json").write_text(json.dumps(frame.intrinsics._asdict()))
    x1, y1, x2, y2 = (get_ground_truth_box(bedroom_view, "bed") / 2).tolist()
    ground_truth = {"images": [{"id": 1, "file_name": "first frame.png"}], "categories": [{"id": 4, "name": "bed"}]}
    ground_truth["annotations"] = [{"image_id": 1, "category_id": 4, "bbox": [x1, y1, x2 - x1, y2 - y1]}]
    (tmp_path / "truth.json").write_text(json.dumps(ground_truth))
    [line] = replay(tmp_path, "--truth", tmp_path / "truth.json")
    assert (line["stamp"], line["modality"]) == (12.5, "cppm")
    assert json.loads((replay.out / "metrics.json").read_text())["cppm"]["classes"]["bed"]["AP50"] == 100
    assert "lost.png: No such file" in capsys.readouterr().err


def test_uncalibrated_depth_error_names_parameter(frame, tmp_path, capsys):
    bag = write_bag(tmp_path / "in", [("/depth", BAG_START_S, create_image_message(frame.depth, BAG_START_S))])
    assert run_cli("replay", bag, "--out", tmp_path / "out") == 2
    assert "depth_intrinsics" in capsys.readouterr().err
    assert (
        run_cli("replay", bag, "--out", tmp_path / "out", "--overwrite", "--depth-intrinsics", *frame.intrinsics) == 0
    )


def test_memory_does_not_grow_with_bag_length(replay, frame, tmp_path):
    peaks = []
    for count in (30, 150):
        bag = write_bag(tmp_path / f"in{count}", create_bag_records(frame, count, rate_hz=30))
        tracemalloc.start()
        assert run_cli("replay", bag, "--out", tmp_path / f"out{count}", "--video") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2e6


@pytest.mark.parametrize(("source", "frames"), [("tum_fr1_rpy", 90), ("7scenes_kitchen", 104)])
def test_real_sequences_replay_in_cppm(replay, data_directory, source, frames):
    lines = replay(data_directory / source)
    assert [line["modality"] for line in lines] == ["cppm"] * frames
    assert {"table", "desk", "chair"} & {detection["label"] for line in lines for detection in line["detections"]}


def test_real_bags_replay(replay, data_directory):
    assert len(replay(data_directory / "bags/realsense_sdk_single_depth_color.bag")) == 3
    spot = ["--rgb", "none", "--depth-intrinsics", 214, 214, 212, 120]
    assert (
        replay(data_directory / "bags/spot_raw.bag", *spot)[0]["stamp"]
        == replay(data_directory / "bags/spot_compressedDepth.bag", *spot)[0]["stamp"]
    )


def test_3d_boxes_are_written_to_json_lines_and_bag(bedroom_view, tmp_path):
    records = [
        (f"/{input_topic}", 1.0, message)
        for input_topic, message in create_camera_messages(bedroom_view.frame, 1.0).items()
    ]
    assert run_cli("replay", write_bag(tmp_path / "bag", records), "--out", tmp_path / "out") == 0
    lines = json.loads((tmp_path / "out/detections.jsonl").read_text())["detections"]
    with AnyReader([tmp_path / "out/detections"]) as bag:
        topics = {
            topic.topic: bag.deserialize(message_bytes, topic.msgtype) for topic, _, message_bytes in bag.messages()
        }
    detections_2d, detections_3d = topics["/detections"].detections, topics["/detections_3d"].detections
    assert (
        [detection.id for detection in detections_2d]
        == [detection.id for detection in detections_3d]
        == [line["id"] for line in lines]
        != []
    )
    for detection, line in zip(detections_3d, lines, strict=True):
        numbers = (
            *dataclasses.astuple(detection.bbox.center.position)[:3],
            *dataclasses.astuple(detection.bbox.size)[:3],
        )
        assert numbers == pytest.approx((*line["center"], *line["size"]), abs=1e-3)
        assert detection.results[0].pose.covariance[::7].min() > 0
