"""The object map in replay."""

import json
import math
import signal

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from test_support.commands import run_cli
from test_support.frames import convert_to_millimeters
from test_support.mapping import render_bedroom_views
from test_support.tours import create_pose, list_true_objects
from yonod_ros.core.image_files import write_rgb
from yonod_ros.replay.map_output import ReplayMap


def write_sequence(directory, world_rotation):
    """Write the bedroom in TUM's layout, with poses in a world that is turned by `world_rotation`."""
    views, lines = render_bedroom_views(), {"rgb.txt": [], "depth.txt": [], "groundtruth.txt": ["# poses"]}
    for index, view in enumerate(views):
        stamp, pose = 1 + index / 4, world_rotation.as_matrix() @ create_pose(view.camera)[:3]
        write_rgb(directory / f"{index}.png", view.frame.rgb)
        cv2.imwrite(str(directory / f"d{index}.png"), convert_to_millimeters(view.frame.depth))
        lines["rgb.txt"].append(f"{stamp} {index}.png")
        lines["depth.txt"].append(f"{stamp} d{index}.png")
        lines["groundtruth.txt"].append(
            " ".join(map(str, (stamp, *pose[:, 3], *Rotation.from_matrix(pose[:, :3]).as_quat())))
        )
    for name, file_lines in lines.items():
        (directory / name).write_text("\n".join(file_lines))
    calibration = views[0].frame.intrinsics._asdict() | {"depth_units_per_metre": 1000}
    (directory / "intrinsics.json").write_text(json.dumps(calibration))
    return directory


def read_objects(path, label):
    return [item for item in json.loads(path.read_text())["objects"] if item["label"] == label]


@pytest.mark.parametrize("world_roll_deg", [0, 90])
def test_sequence_with_poses_gives_map_with_z_up(tmp_path, world_roll_deg):
    source = write_sequence(tmp_path, Rotation.from_euler("x", world_roll_deg, degrees=True))
    assert (
        run_cli(
            "replay", source, "--out", tmp_path / "out", "--map-frame", "room", "--video", "--draw-boxes-3d", "true"
        )
        == 0
    )
    document = json.loads((tmp_path / "out/objects.json").read_text())
    assert (document["format_version"], document["frame_id"]) == (1, "room")
    [bed] = read_objects(tmp_path / "out/objects.json", "bed")
    assert math.dist(bed["center"], dict(list_true_objects(render_bedroom_views()))["bed"]) < 0.3
    assert "Object map" in (tmp_path / "out/report.html").read_text()


def test_map_file_of_parameter_file_is_left_alone_and_damaged_one_is_refused(tmp_path, capsys):
    source, map_path = write_sequence(tmp_path, Rotation.identity()), tmp_path / "robot.json"
    map_path.write_text("{damaged")
    (tmp_path / "robot.yaml").write_text(f"/**:\n  ros__parameters:\n    map_frame: map\n    map_file: {map_path}\n")
    assert run_cli("replay", source, "--out", tmp_path / "first", "--params", tmp_path / "robot.yaml") == 0
    assert run_cli("replay", source, "--out", tmp_path / "second", "--map-frame", "map", "--map-file", map_path) == 2
    assert (map_path.read_text(), "robot.json" in capsys.readouterr().err) == ("{damaged", True)


def test_interrupted_replay_leaves_map_file_unchanged(tmp_path, monkeypatch):
    source, map_path = write_sequence(tmp_path, Rotation.identity()), tmp_path / "robot.json"
    map_path.write_text(text := json.dumps({"format_version": 1, "frame_id": "map", "objects": []}))
    monkeypatch.setattr(ReplayMap, "add_frame_result", lambda *_: signal.raise_signal(signal.SIGINT))
    assert run_cli("replay", source, "--out", tmp_path / "out", "--map-frame", "map", "--map-file", map_path) == 130
    assert map_path.read_text() == text


def test_kitchen_has_one_long_table(data_directory, tmp_path):
    assert run_cli("replay", data_directory / "7scenes_kitchen", "--out", tmp_path, "--map-frame", "map") == 0
    [table] = read_objects(tmp_path / "objects.json", "table")
    assert 1.5 < table["size"][0] < 2.9
    chair_centers = np.array([chair["center"] for chair in read_objects(tmp_path / "objects.json", "chair")])
    assert 3 <= len(chair_centers) <= 7
