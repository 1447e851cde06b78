"""Small datasets and configs for training on several datasets."""

import json

import numpy as np

from yonod_ros.core.image_files import write_depth, write_rgb
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.training.config import parse_train_config

IMAGE_SIZE = (128, 96)
VIEW_INDICES = (15, 20, 25)


def write_bedroom_dataset(directory, class_names, has_depth=True):
    """Write views of the simulated bedroom as `train.json`. `class_names` maps its labels to the dataset's classes."""
    directory.mkdir()
    category_ids = {name: index for index, name in enumerate(dict.fromkeys(class_names.values()), 1)}
    images, annotations = [], []
    for view_index in VIEW_INDICES:
        view = render_bedroom_view(view_index, IMAGE_SIZE)
        write_rgb(directory / f"{view_index}.jpg", view.frame.rgb)
        images.append({"id": view_index, "file_name": f"{view_index}.jpg"})
        if has_depth:
            write_depth(directory / f"d{view_index}.png", view.frame.depth)
            camera = {"intrinsics": np.array(view.frame.intrinsics).tolist(), "up": list(view.frame.up)}
            images[-1] |= {"depth_file": f"d{view_index}.png", **camera}
        for label, (left, top, right, bottom) in zip(view.labels, view.boxes.tolist(), strict=True):
            if label in class_names:
                box, category_id = [left, top, right - left, bottom - top], category_ids[class_names[label]]
                annotations.append({"image_id": view_index, "category_id": category_id, "bbox": box})
    categories = [{"id": category_id, "name": name} for name, category_id in category_ids.items()]
    coco_json = {"images": images, "annotations": annotations, "categories": categories}
    (directory / "train.json").write_text(json.dumps(coco_json))


def create_mixed_values(root, datasets, **keys):
    """Return the keys of a fast run of a tiny network on `datasets`, whose paths are relative to `root`."""
    return {
        "dataset": str(root),
        "out": str(root / "run"),
        "datasets": {name: {"size": list(IMAGE_SIZE)} | entry for name, entry in datasets.items()},
        "start": "scratch",
        "architecture": {"backbone": "test_efficientnet", "width": 32},
        "input_size": list(IMAGE_SIZE),
        "recipe": {"resize_first": True, "fill_levels": 2, "shaded": True},
        "precision": "float32",
        "steps": 2,
    } | keys


def create_mixed_config(root, datasets, **keys):
    return parse_train_config(create_mixed_values(root, datasets, **keys))
