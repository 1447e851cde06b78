"""SUN RGB-D, as it is distributed and in VoteNet's layout."""

import json
import shutil

import cv2
import numpy as np
import pytest
import scipy.io

from test_support.commands import run_cli
from test_support.frames import compute_angle_degrees, convert_to_millimeters
from test_support.real_data import read_sunrgbd_depth
from yonod_ros import InputError
from yonod_ros.core.image_files import write_rgb
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.datasets.validation import validate_dataset
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.sensors.gravity_estimation import GravityEstimator

SERVER = "/n/fs/sun3d/data/"
DIRECTORIES = ["SUNRGBD/kv2/kinect2data/a", "SUNRGBD/xtion/sun3ddata/b/c/d", "SUNRGBD/kv1/e", "SUNRGBD/realsense/f"]
OBJECTS = [("bed", np.uint8([201, 101, 55, 90])), ("dresser_mirror", [1.5, 1, 20, 30]), ("Garbage_bin ", [9, 9, 5, 5])]
BOXES, LABELS = [[200, 100, 255, 190], [0.5, 0, 20.5, 30], [8, 8, 13, 13]], ("bed", "others", "garbage_bin")


def create_struct_array(fields, rows):
    array = np.zeros((1, len(rows)), [(field, object) for field in fields])
    for index, row in enumerate(rows):
        array[0, index] = row
    return array


def write_boxes(root, objects_by_directory):
    records = [
        (
            directory,
            create_struct_array(
                ("objid", "gtBb2D", "classname", "has3dbox"), [(1, box, name, 1) for name, box in objects]
            )
            if objects
            else [],
        )
        for directory, objects in objects_by_directory.items()
    ]
    scipy.io.savemat(
        root / "SUNRGBDMeta2DBB_v2.mat",
        {"SUNRGBDMeta2DBB": create_struct_array(("sequenceName", "groundtruth2DBB"), records)},
    )


def write_splits(root):
    def create_cell_array(*indices):
        return np.array([f"{SERVER}{DIRECTORIES[index]}{'/' * (index % 2)}" for index in indices], object)

    (directory := root / "SUNRGBDtoolbox/traintestSUNRGBD").mkdir(parents=True)
    splits = {
        "alltest": create_cell_array(0),
        "alltrain": create_cell_array(1, 2, 3),
        "trainvalsplit": {"train": create_cell_array(1, 3), "val": create_cell_array(2)},
    }
    scipy.io.savemat(directory / "allsplit.mat", splits)


@pytest.fixture(scope="module")
def frame():
    return render_bedroom_view(30, (256, 192)).frame


@pytest.fixture
def both_layouts(tmp_path, frame):
    """One view, written as the toolbox and then VoteNet's script would."""
    official, votenet = tmp_path / "OFFICIAL_SUNRGBD", tmp_path / "sunrgbd_trainval"
    (fx, fy, cx, cy), depth, down = frame.intrinsics, convert_to_millimeters(frame.depth), -np.array(frame.up)
    camera = np.array([[fx, 0, cx + 1], [0, fy, cy + 1], [0, 0, 1]])
    right = np.cross(down, (0, 0, 1)) / np.linalg.norm(np.cross(down, (0, 0, 1)))
    to_world = np.array([right, down, np.cross(right, down)])
    swap = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    tilt = swap @ to_world @ swap.T
    rows, columns = np.nonzero(depth)
    points = np.linalg.inv(camera) @ [columns + 1, rows + 1, np.ones_like(rows)] * depth[rows, columns] / 1000
    objects = dict(zip(DIRECTORIES, (OBJECTS, OBJECTS, OBJECTS[:1], []), strict=True))
    for index, (name, frame_objects) in zip((1, 5051, 5052, 5053), objects.items(), strict=True):
        for part in ("depth", "extrinsics"):
            (official / name / part).mkdir(parents=True)
        write_rgb(official / name / "image/0001.jpg", frame.rgb)
        cv2.imwrite(str(official / name / "depth/0001.png"), (depth << 3) | (depth >> 13))
        np.savetxt(official / name / "intrinsics.txt", camera.reshape(1 if index % 2 else 3, -1))
        np.savetxt(official / name / "extrinsics/20140101000000.txt", np.eye(3, 4))
        np.savetxt(official / name / "extrinsics/20141221170930.txt", np.pad(to_world, ((0, 0), (0, 1))))

        for part in ("depth", "calib", "label"):
            (votenet / part).mkdir(parents=True, exist_ok=True)
        write_rgb(votenet / f"image/{index:06d}.jpg", frame.rgb)
        scipy.io.savemat(votenet / f"depth/{index:06d}.mat", {"instance": (tilt @ swap @ points).T.astype("f4")})
        np.savetxt(votenet / f"calib/{index:06d}.txt", [tilt.T.ravel(), camera.T.ravel()])
        lines = "".join(
            f"{label} {' '.join(f'{edge:e}' for edge in box)}{' 0.5' * 8}\r\n\r\n" for label, box in frame_objects
        )
        (votenet / f"label/{index:06d}.txt").write_text(lines, encoding="utf-8-sig")
    write_boxes(official, objects)
    write_splits(official)
    return official, votenet


def test_both_layouts_give_recorded_frame(both_layouts, frame):
    official, votenet = both_layouts
    for location in (official, official / "SUNRGBD", votenet, votenet.parent):
        splits = {split: open_dataset(location, [split]) for split in ("train", "val", "test", "trainval")}
        counts = {split: [len(record.annotations) for record in dataset.records] for split, dataset in splits.items()}
        assert counts == {"train": [3, 0], "val": [1], "test": [3], "trainval": [3, 1, 0]}
        assert validate_dataset(splits["train"]) == []
        sample = splits["train"][0]
        assert (sample.boxes.tolist(), sample.labels) == (BOXES, LABELS)
        assert (*sample.frame.intrinsics, *sample.frame.up) == pytest.approx((*frame.intrinsics, *frame.up))
        assert np.abs(sample.frame.depth - convert_to_millimeters(frame.depth) / 1000).max() < 1e-6
        assert (splits["val"].category_ids["bed"], splits["val"].category_ids["others"]) == (60, 80)


def test_missing_or_corrupt_files_are_named(both_layouts):
    official, votenet = both_layouts
    shutil.rmtree(official / DIRECTORIES[3])
    assert "lacks 1 of the 2 frames" in validate_dataset(open_dataset(official, ["train"]))[0]
    (official / DIRECTORIES[1] / "intrinsics.txt").write_text("1 2")
    (votenet / "label/005051.txt").write_text("\nbed 1 2\n")
    (votenet / "depth/005053.mat").write_bytes(b"MATLAB")
    for location, expected_message in (
        (official, "intrinsics.txt: it must hold 9"),
        (votenet, r"(?s)051.txt: line 2.*053.mat: not a"),
    ):
        with pytest.raises(InputError, match=expected_message):
            validate_dataset(open_dataset(location, ["train"]))
    shutil.rmtree(official / "SUNRGBDtoolbox")
    with pytest.raises(InputError, match=r"allsplit\.mat is missing"):
        open_dataset(votenet, ["val"])


def test_real_cloud_projects_to_its_depth_image_and_is_evaluated(data_directory, tmp_path):
    directory = data_directory / "sunrgbd/sunrgbd_trainval"
    sample = open_dataset(directory, ["test"])[0]
    recorded = np.minimum(read_sunrgbd_depth(directory / "depth_raw/000001.png"), 8000) / 1000
    assert np.abs(sample.frame.depth - recorded).max() < 1e-6
    assert sample.labels == ("bed", "night_stand", "ottoman", "others", "dresser", "lamp")
    assert run_cli("eval", directory, "--out", tmp_path) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["dhs"]["groups"]["SUNRGBD10"]["classes"] == 3


def test_real_frames_have_official_split_and_up_vector(data_directory, tmp_path):
    shutil.copytree(data_directory / "sunrgbd/official/SUNRGBD", tmp_path / "SUNRGBD")
    shutil.copy(data_directory / "sunrgbd/allsplit.mat", tmp_path)
    write_boxes(tmp_path, {str(path.parent.relative_to(tmp_path)): OBJECTS for path in tmp_path.rglob("scene.txt")})
    for split, name in (("test", "0000144.jpg"), ("trainval", "img_0063.jpg")):
        dataset = open_dataset(tmp_path, [split])
        assert [record.rgb.name for record in dataset.records] == [name]
        frame = dataset[0].frame
        assert 1 < np.median(frame.depth[frame.depth > 0]) < 4
        assert compute_angle_degrees(frame.up, GravityEstimator().estimate_up(frame)) < 4
