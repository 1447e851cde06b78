"""Adds the people that a COCO detector finds to a COCO file. The added boxes are model-labelled.

It needs `pip install transformers`. Usage: python scripts/add_people.py NYU/train.json NYU/train_people.json
"""

import argparse
import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from yonod_ros.core.cache import format_entry_name, load_or_build
from yonod_ros.core.files import compute_sha256, read_json, write_json
from yonod_ros.core.image_files import read_rgb
from yonod_ros.inference.runtimes.base import Precision
from yonod_ros.training.precision import select_dtype

TEACHER = "facebook/detr-resnet-50"
MIN_SCORE = 0.9
MIN_INSIDE = 0.8
SAME_IOU = 0.5
DISPLAY_CLASSES = ("picture", "tv", "monitor", "book", "bookshelf", "paper")  # a person inside one of these is not real

Box = list[float]  # x, y, width, height


def add_people(coco_json: dict[str, Any], find_people: Callable[[dict[str, Any]], list[Box]]) -> dict[str, Any]:
    """Return `coco_json` with the boxes of `find_people`. They replace a labeled box that holds several of them."""
    ids = {category["name"]: category["id"] for category in coco_json["categories"]}
    display_category_ids = {ids[name] for name in DISPLAY_CLASSES if name in ids}
    annotations = []
    for image in tqdm(coco_json["images"], unit="frame", disable=None):
        image_annotations = [entry for entry in coco_json["annotations"] if entry["image_id"] == image["id"]]
        display_boxes = [entry["bbox"] for entry in image_annotations if entry["category_id"] in display_category_ids]
        people = [entry for entry in image_annotations if entry["category_id"] == ids["person"]]
        # In a frame without labeled people, most of the teacher's are clothes or reflections.
        candidates = find_people(image) if people else []
        teacher_boxes = [box for box in candidates if not any(_is_inside(box, other) for other in display_boxes)]
        groups = [entry for entry in people if _is_group(entry["bbox"], teacher_boxes)]
        single = [entry["bbox"] for entry in people if entry not in groups]
        annotations += [entry for entry in image_annotations if entry not in groups]
        annotations += [
            {"image_id": image["id"], "category_id": ids["person"], "bbox": box, "labelled_by": TEACHER}
            for box in teacher_boxes
            if not any(_is_same(box, other) for other in single)
        ]
    return coco_json | {"annotations": [entry | {"id": index} for index, entry in enumerate(annotations, 1)]}


def _compute_intersection(a: Box, b: Box) -> float:
    return float(np.prod([max(min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1)]))


def _is_inside(box: Box, other: Box) -> bool:
    return _compute_intersection(box, other) > MIN_INSIDE * box[2] * box[3]


def _is_same(a: Box, b: Box) -> bool:
    return _is_inside(a, b) or _is_inside(b, a) or _compute_iou(a, b) > SAME_IOU


def _compute_iou(a: Box, b: Box) -> float:
    return _compute_intersection(a, b) / (a[2] * a[3] + b[2] * b[3] - _compute_intersection(a, b))


def _is_group(box: Box, teacher_boxes: list[Box]) -> bool:
    inside = [person for person in teacher_boxes if _is_inside(person, box)]
    return len(inside) > 1 and all(_compute_iou(person, box) < MIN_INSIDE for person in inside)


@cache
def _load_teacher() -> tuple[Any, Any]:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    model = AutoModelForObjectDetection.from_pretrained(TEACHER, use_kernels=False)
    model.eval().to(memory_format=torch.channels_last)
    return AutoImageProcessor.from_pretrained(TEACHER, do_resize=False), model


def _detect_people(path: Path) -> bytes:
    (processor, model), rgb = _load_teacher(), read_rgb(path)
    precision = select_dtype(Precision.AUTO, torch.device("cpu"))
    with torch.inference_mode(), torch.autocast("cpu", precision, enabled=precision != torch.float32):
        output = model(**processor(images=rgb, return_tensors="pt"))
    output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
    [teacher_boxes] = processor.post_process_object_detection(output, MIN_SCORE, [rgb.shape[:2]])
    boxes = teacher_boxes["boxes"][teacher_boxes["labels"] == model.config.label2id["person"]].round().tolist()
    return json.dumps([[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in boxes]).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", type=Path)
    parser.add_argument("out", type=Path, help="a new file in the same directory")
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists")

    def find_people(image: dict[str, Any]) -> list[Box]:
        path = options.annotations.parent / image["file_name"]
        return json.loads(
            load_or_build(
                format_entry_name("people", f"{TEACHER} {MIN_SCORE} {compute_sha256(path.read_bytes())}"),
                partial(_detect_people, path),
            )
        )

    coco_json = add_people(read_json(options.annotations), find_people)
    write_json(options.out, coco_json, indent=None)
    print(f"{sum('labelled_by' in entry for entry in coco_json['annotations'])} model-labelled people added")


if __name__ == "__main__":
    main()
