"""Three labeled views of the simulated bedroom, as a dataset on disk."""

import json
import shutil

import cv2

from test_support.detections import get_ground_truth_box
from test_support.frames import convert_to_millimeters
from yonod_ros.core.image_files import write_rgb
from yonod_ros.data.simulation.bedroom import render_bedroom_view

VIEWS = (25, 30, 35)
CATEGORIES = {"bed": 7, "<b>unused</b>": 2, "bookshelf": 30}


def write_dataset(directory):
    categories = [{"id": category_id, "name": name} for name, category_id in CATEGORIES.items()]
    coco_json = {"images": [], "annotations": [], "categories": categories}
    for view_index in VIEWS:
        sample = render_bedroom_view(view_index, (256, 192))
        frame, files = sample.frame, {"file_name": f"{view_index}.jpg", "depth_file": f"{view_index}.png"}
        write_rgb(directory / files["file_name"], frame.rgb)
        cv2.imwrite(str(directory / files["depth_file"]), convert_to_millimeters(frame.depth))
        coco_json["images"].append({"id": view_index, **files, "intrinsics": frame.intrinsics, "up": frame.up})
        for label in ("bed", "bookshelf"):
            x1, y1, x2, y2 = get_ground_truth_box(sample, label).tolist()
            box = [x1, y1, x2 - x1, y2 - y1]
            coco_json["annotations"].append({"image_id": view_index, "category_id": CATEGORIES[label], "bbox": box})
    return _write_splits(directory, coco_json)


def copy_and_edit_dataset(dataset, directory, edit=lambda _: None):
    """Copy `dataset` into `directory`, apply `edit` to its COCO JSON, and return the copy's path."""
    coco_json = json.loads((dataset / "train.json").read_text())
    edit(coco_json)
    return _write_splits(shutil.copytree(dataset, directory / "edited"), coco_json)


def _write_splits(directory, coco_json):
    for split in ("train", "val"):
        (directory / f"{split}.json").write_text(json.dumps(coco_json))
    return directory
