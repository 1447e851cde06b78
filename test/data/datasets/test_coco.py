"""COCO files with depth, as people and their labeling tools write them."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from test_support.commands import run_cli
from test_support.labeled_room import VIEWS, copy_and_edit_dataset
from test_support.training import create_overrides
from yonod_ros import InputError
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.datasets.validation import validate_dataset

HASH = "8e1c3603ad6853b07bca5ae2d1890a17"
EXPORTS = {  # the annotation file, the name that it gives an image, the image's path, and its depth's path
    "cvat task": ("annotations/instances_default.json", "{}.jpg", "images/default/{}.jpg", "depth/{}.png"),
    "cvat project": ("annotations/instances_Train.json", "a/{}.JPG", "images/Train/a/{}.jpg", "depth/Train/a/{}.PNG"),
    "label studio": ("result.json", r"images\cb0618f6-{}_rgb.jpg", "images/cb0618f6-{}_rgb.jpg", "{}_depth.png"),
    "label studio's paths": (
        "result.json", r"..\upload\4\cb0618f6-caf%C3%A9_{}.jpg", "images/cb0618f6-café_{}.jpg", "Depth/café {}.png"
    ),
    "roboflow": (
        "train/_annotations.coco.json", f"1-{{}}_png.rf.{HASH}.jpg", f"train/1-{{}}_png.rf.{HASH}.jpg", "depth/1.{}.png"
    ),
}  # fmt: skip


def copy_file(source_path, target_path):
    target_path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source_path, target_path)


def write_export(dataset, directory, tool):
    annotations, name, color, depth = EXPORTS[tool]
    coco_json = json.loads((dataset / "train.json").read_text())
    (directory / "camera.yaml").write_text(
        f"intrinsics: {coco_json['images'][0]['intrinsics']}\r\n", encoding="utf-8-sig"
    )
    coco_json["images"] = [
        {"id": view_index, "file_name": name.format(view_index), "width": 256, "height": 192} for view_index in VIEWS
    ]
    coco_json["categories"].insert(0, {"id": 0, "name": "bed", "supercategory": "none"})
    for view_index in VIEWS:
        copy_file(dataset / f"{view_index}.jpg", directory / color.format(view_index))
        copy_file(dataset / f"{view_index}.png", directory / depth.format(view_index))
    (directory / annotations).parent.mkdir(exist_ok=True)
    (directory / annotations).write_text(json.dumps(coco_json), encoding="utf-8-sig")
    return directory / annotations


def open_training_split(location):
    return open_dataset(location, ["train", "all"])


@pytest.mark.parametrize("tool", EXPORTS)
def test_tool_export_reads_as_original_dataset(labeled_room, tmp_path, tool):
    file, original = write_export(labeled_room, tmp_path, tool), open_training_split(labeled_room)
    if tool == "cvat project":  # the other split has files of the same names
        copy_file(labeled_room / "35.jpg", tmp_path / "images/Validation/a/25.JPG")
        copy_file(labeled_room / "35.png", tmp_path / "depth/Validation/a/25.PNG")
    for dataset in map(open_training_split, (tmp_path, file)):
        assert (validate_dataset(dataset), dataset.category_ids) == ([], original.category_ids)
        for index in range(3):
            actual, expected = dataset[index], original[index]
            assert (actual.labels, actual.frame.intrinsics) == (expected.labels, expected.frame.intrinsics)
            assert np.dot(actual.frame.up, expected.frame.up) > 0.99
            for part in ("rgb", "depth"):
                assert np.array_equal(getattr(actual.frame, part), getattr(expected.frame, part))
            assert np.array_equal(actual.boxes, expected.boxes)


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda directory: (directory / "camera.yaml").unlink(), r"write `intrinsics: .*camera\.yaml"),
        (lambda directory: (directory / "camera.yaml").write_text("intrinsic: [1]"), "did you mean 'intrinsics'"),
        (
            lambda directory: copy_file(directory / "depth/1.25.png", directory / "1.25_depth.png"),
            "both .* match its name",
        ),
        (
            lambda directory: cv2.imwrite(str(next(directory.glob("train/*.jpg"))), np.zeros((640, 640, 3), "u1")),
            "rgb is 640x640",
        ),
    ],
)
def test_unmatchable_export_error_names_cause(labeled_room, tmp_path, corrupt, expected_message):
    write_export(labeled_room, tmp_path, "roboflow")
    corrupt(tmp_path)
    with pytest.raises(InputError, match=expected_message):
        validate_dataset(open_training_split(tmp_path))


def test_augmented_copies_do_not_share_depth_image(labeled_room, tmp_path):
    file = write_export(labeled_room, tmp_path, "roboflow")
    coco_json = json.loads(file.read_text(encoding="utf-8-sig"))
    coco_json["images"].append({"id": 1, "file_name": "1-25_png.rf.0123.jpg"})
    copy_file(labeled_room / "25.jpg", file.with_name("1-25_png.rf.0123.jpg"))
    file.write_text(json.dumps(coco_json))
    with pytest.raises(InputError, match="without augmented copies"):
        validate_dataset(open_training_split(tmp_path))


def write_two_splits(dataset, directory, train, val, depth_names):
    """Write a dataset with one image in each split, and with the depth images `depth_names`."""
    coco_json = json.loads((dataset / "train.json").read_text())
    image, coco_json["annotations"] = coco_json["images"][0], coco_json["annotations"][:2]
    for split, name in (("train", train), ("val", val)):
        copy_file(dataset / "25.jpg", directory / name)
        (directory / f"{split}.json").write_text(
            json.dumps(coco_json | {"images": [image | {"file_name": name, "depth_file": None}]})
        )
    for name in depth_names:
        copy_file(dataset / "25.png", directory / name)
    return directory


@pytest.mark.parametrize(
    ("image_name", "depth_names", "expected"),
    [
        ("bedroom/rgb/1.jpg", ["kitchen/depth/1.png"], None),
        ("bedroom/rgb/1.jpg", ["depth/1.png"], None),
        ("valid/1.jpg", ["depth/train/1.png"], None),
        ("valid/1.jpg", ["depth/train/1.png", "depth/1.png", "depth/val/1.png"], 2),
        ("bedroom_rgb/1.jpg", ["kitchen_depth/1.png", "DepthMaps/bedroom/1.png"], 1),
        ("f7/color.jpg", ["f6/depth.png", "f7/depth.png"], 1),
        ("color/1.jpg", ["color/1.png", "aligned_depth_to_color/1.png"], 1),
        ("images/1.jpg", ["depth/kitchen/1.png"], 0),
    ],
)
def test_depth_is_never_matched_across_scenes_or_splits(labeled_room, tmp_path, image_name, depth_names, expected):
    directory = write_two_splits(labeled_room, tmp_path / "train/depth", "other.jpg", image_name, depth_names)
    assert open_dataset(directory, ["val"]).records[0].depth == (
        None if expected is None else directory / depth_names[expected]
    )


@pytest.mark.parametrize(
    ("depth", "expected_message"),
    [("depth/1.png", "it matches both"), ("depth/01.png", "inputs=rgb trains without depth")],
)
def test_training_rejects_ambiguous_or_unmatched_depth(labeled_room, tmp_path, capsys, depth, expected_message):
    directory = write_two_splits(labeled_room, tmp_path, "train/1.jpg", "valid/1.jpg", [depth])
    assert run_cli("train", "yonod-n", *create_overrides(directory, tmp_path / "run", f"validation={directory}")) == 2
    assert expected_message in capsys.readouterr().err


def test_missing_file_is_not_replaced_by_same_name_elsewhere(labeled_room, tmp_path):
    directory = write_two_splits(labeled_room, tmp_path, "images/1.jpg", "bedroom/1.jpg", [])
    (directory / "bedroom/1.jpg").unlink()
    with pytest.raises(InputError, match=r"bedroom/1\.jpg: no such file"):
        validate_dataset(open_dataset(directory, ["val"]))


def test_omitted_subset_and_exif_rotation_give_warnings(labeled_room, tmp_path):
    file = write_export(labeled_room, tmp_path, "cvat project")
    shutil.copy(file, file.with_name("instances_Train set 2.json"))
    image = Image.open(labeled_room / "25.jpg")
    image.getexif()[0x0112] = 3
    image.save(tmp_path / "images/Train/a/25.jpg", exif=image.getexif())
    subset_warning, rotation_warning = validate_dataset(open_training_split(tmp_path))
    assert ("set 2.json is left out" in subset_warning, "25.jpg: its EXIF" in rotation_warning) == (True, True)


@pytest.mark.parametrize("box", [[0.2, 0.3, 0.5, 0.4], [120, 90, 200, 170]])
def test_boxes_in_other_format_are_rejected(labeled_room, tmp_path, box):
    dataset = copy_and_edit_dataset(
        labeled_room, tmp_path, lambda coco_json: [entry.update(bbox=box) for entry in coco_json["annotations"]]
    )
    with pytest.raises(InputError, match="x, y, width and height, in pixels"):
        validate_dataset(open_training_split(dataset))


def test_frame_without_depth_is_kept_with_warning(labeled_room, tmp_path):
    write_export(labeled_room, tmp_path, "cvat task")
    (tmp_path / "depth/30.png").unlink()
    dataset = open_training_split(tmp_path)
    assert validate_dataset(dataset) == [f"1 of 3 frames have no depth, such as {tmp_path}/images/default/30.jpg"]
    assert dataset[1].frame.depth is None


def test_all_invalid_files_are_listed_before_training(labeled_room, tmp_path, capsys):
    dataset = copy_and_edit_dataset(labeled_room, tmp_path)
    (dataset / "25.jpg").unlink()
    (dataset / "30.png").write_bytes(b"")
    cv2.imwrite(str(dataset / "35.png"), np.full((192, 256), 3, np.uint16))
    assert run_cli("train", "yonod-n", *create_overrides(dataset, tmp_path / "run")) == 2
    heading, *lines = capsys.readouterr().err.splitlines()
    assert "3 problem(s)" in heading
    for line, expected_message in zip(
        lines, ("25.jpg: no such file", "30.png: not an image", "35.png: the median depth"), strict=True
    ):
        assert expected_message in line
    assert not (tmp_path / "run").exists()


def test_boxes_are_clipped_and_class_spellings_merged(labeled_room, tmp_path):
    def edit(coco_json):
        coco_json["categories"].append({"id": "31", "name": " BED"})
        boxes = ([-5, 10, 30, 500], [300, 0, 9, 9], [9, 9, 0, 9], ["100", 100, 40, 20.0])
        coco_json["annotations"][:2] = [
            {"image_id": 25.0, "category_id": 31, "bbox": box, "iscrowd": False} for box in boxes
        ]
        coco_json["annotations"][3]["attributes"] = {"occluded": False, "rotation": 90.0}

    dataset = open_training_split(copy_and_edit_dataset(labeled_room, tmp_path, edit))
    assert dataset[0].labels == ("bed", "bed")
    assert dataset[0].boxes == pytest.approx(np.array([[0, 10, 25, 192], [110, 90, 130, 130]]))
    [warning] = validate_dataset(dataset)
    assert "25.jpg: 2 box(es) are empty or outside" in warning


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"id": "first"}, "id must be an integer"),
        ({"id": 30}, "id 30 more than once"),
        ({"depth_file": 7}, "must be a string"),
        ({"file_name": None, "depth_file": ""}, "image 25 has neither"),
        ({"width": 512, "height": 384}, "is 256x192, but was labeled at 512x384"),
        ({"up": [0, 0, 0]}, r"25\.jpg: up must be"),
    ],
)
def test_invalid_annotation_error_names_entry(labeled_room, tmp_path, overrides, expected_message):
    dataset = copy_and_edit_dataset(labeled_room, tmp_path, lambda coco_json: coco_json["images"][0].update(overrides))
    with pytest.raises(InputError, match=expected_message):
        validate_dataset(open_training_split(dataset))


def test_validation_split_is_never_used_for_training(labeled_room, tmp_path):
    dataset = copy_and_edit_dataset(labeled_room, tmp_path)
    (dataset / "train.json").unlink()
    with pytest.raises(InputError, match=r"has no train split.*val\.json"):
        open_training_split(dataset)
