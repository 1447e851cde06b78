"""A model's DHS score on NYU's val frames with a robot's sensor faults, and on raw Kinect v2 frames.

Usage: python -m bench.stress MODEL NYU LABEL_IMAGES RAW_DATA
"""

import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from test_support.detections import count_depth_matches_of_color
from test_support.real_data import load_kinect2_frame, read_sunrgbd_depth
from yonod_ros import Frame, Modality, Pipeline
from yonod_ros.core.frame import convert_depth_to_meters
from yonod_ros.core.geometry.camera import Intrinsics
from yonod_ros.core.image_files import read_depth
from yonod_ros.core.labels import CLASS_GROUPS
from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.evaluation.metrics import MIN_EVALUATED_SCORE, compute_scores, convert_to_coco_results
from yonod_ros.pipeline.decision import Decision
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.augmentation.view_synthesis import synthesize_view_at_height
from yonod_ros.training.augmentation.viewpoint import warp_to_camera
from yonod_ros.training.instance_masks import get_label_image_path, read_instance_mask

LOW_CAMERA_VARIANT = "camera 0.3 m above the floor"


def load_hole_patterns(raw_directory):
    depths = {
        "Kinect v2": map(read_sunrgbd_depth, sorted(raw_directory.glob("sunrgbd/kinect2/depth/*.png"))),
        "TUM": map(read_depth, sorted(raw_directory.glob("tum_fr1_rpy/depth/*.png"))),
        "7-Scenes": map(read_depth, sorted(raw_directory.glob("7scenes_kitchen/*.depth.png"))),
    }
    return {name: [np.sign(convert_depth_to_meters(depth)) for depth in images] for name, images in depths.items()}


def replace_depth_or_up(scene, depth=None, up=None):
    frame = scene.frame
    frame = Frame(None, frame.depth if depth is None else depth, frame.intrinsics, frame.up if up is None else up)
    return AugmentationSample(frame, scene.boxes, scene.labels)


def iterate_variants(scene, index, patterns):
    frame = scene.frame
    yield "unmodified", scene
    for name, images in patterns.items():
        valid = cv2.resize(images[index % len(images)], frame.size, interpolation=cv2.INTER_NEAREST)
        yield (
            f"holes of {name} ({1 - np.mean(images[:: len(images) // 15]):.0%})",
            replace_depth_or_up(scene, frame.depth * valid),
        )
    axis = np.cross(frame.up, np.random.default_rng(index).normal(size=3))
    rotation = cv2.Rodrigues(axis / np.linalg.norm(axis) * np.radians(5))[0]
    yield "up wrong by 5 degrees", replace_depth_or_up(scene, up=rotation @ frame.up)
    fx, fy, cx, cy = frame.intrinsics
    wide = warp_to_camera(scene, Intrinsics(0.62 * fx, 0.62 * fy, cx, cy), frame.size, np.eye(3))
    yield "the scale of a 90 degree lens", wide
    if low := synthesize_view_at_height(scene, 0.3):
        yield LOW_CAMERA_VARIANT, low


def compute_map50(frames, ids):
    """Return the mAP50 of `frames`, which maps an index to its ground-truth boxes, their labels, and the detections."""
    annotations = [
        {"image_id": entry_id, "category_id": ids[label], "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for entry_id, (boxes, labels, _) in frames.items()
        for label, (x1, y1, x2, y2) in zip(labels, boxes.tolist(), strict=True)
        if label in ids and x2 > x1
    ]
    categories = [{"id": entry_id, "name": name} for name, entry_id in ids.items()]
    ground_truth = {
        "images": [{"id": entry_id} for entry_id in frames],
        "categories": categories,
        "annotations": annotations,
    }
    results = [
        result
        for entry_id, (*_, detections) in frames.items()
        for result in convert_to_coco_results(entry_id, detections, ids)
    ]
    return compute_scores(ground_truth, results, ids, {}).table["groups"]["all"]["AP50"]


def main(model, nyu, label_images, raw_directory):
    enable_memory_reuse()
    pipeline, dataset = Pipeline(model=model, precision="fp32", tracking=False), open_dataset(Path(nyu), ["val"])
    matched_count, confident_count = count_depth_matches_of_color(
        pipeline, [load_kinect2_frame(Path(raw_directory), entry_id) for entry_id in range(1, 16)]
    )
    print(
        f"Kinect v2: depth finds {matched_count} of the {confident_count} objects that color finds confidently",
        flush=True,
    )

    pipeline.configure(score_threshold=MIN_EVALUATED_SCORE)
    patterns, runs = load_hole_patterns(Path(raw_directory)), defaultdict(dict)
    for index, record in enumerate(dataset.records):
        sample = dataset[index]
        scene = AugmentationSample(
            **vars(sample), instance_mask=read_instance_mask(get_label_image_path(record, label_images), sample)
        )
        for name, variant in iterate_variants(scene, index, patterns):
            detections = pipeline.detect_objects(variant.frame, Decision.from_forced(Modality.DHS)).detections
            runs[name][index] = variant.boxes, variant.labels, detections
    ids = {label: dataset.category_ids[label] for label in CLASS_GROUPS["NYU15"]}
    for name, frames in runs.items():
        map50 = compute_map50(frames, ids)
        clean = compute_map50({index: runs["unmodified"][index] for index in frames}, ids)
        print(f"{name:<32}{len(frames):4} frames {map50:6.1f} {map50 / clean:5.0%} of {clean:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
