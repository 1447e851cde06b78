"""`make bench-cooperative`: measures what a peer adds to 3D mAP with each fusion method, and the cost."""

import argparse
import itertools
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from test_support.fusion import create_fusion_request
from test_support.sequences import load_kitchen_sequence
from yonod_ros import Pipeline
from yonod_ros.core.files import write_json
from yonod_ros.core.geometry.boxes_3d import compute_rotated_iou
from yonod_ros.core.geometry.transforms import IDENTITY_TRANSFORM, compute_gravity_aligned_pose
from yonod_ros.core.process import enable_memory_reuse
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.evaluation.matching import MATCH_IOU
from yonod_ros.fusion.instances import FUSION_CANDIDATES, BoxArrays3D, create_instances
from yonod_ros.fusion.learned_fusion import LearnedFusion, compile_learned_fusion
from yonod_ros.fusion.payload import deserialize_payload
from yonod_ros.fusion.peer_fusion import create_payload, fuse_detections
from yonod_ros.messages.typestore import create_message, serialize_message
from yonod_ros.pipeline.box_estimation import estimate_boxes_3d
from yonod_ros.pipeline.postprocessing import add_boxes_3d
from yonod_ros.training.fusion.scene_detections import (
    EVALUATION_SEED_STREAM,
    SceneDataset,
    SceneDetections,
    load_scene_detections,
)
from yonod_ros.training.fusion.scenes import simulate_scene
from yonod_ros.training.fusion.scoring import (
    compute_mean_ap,
    create_evaluation_samples,
    list_fusion_methods,
    match_fused_objects,
)

TIMED_ROOM_COUNT, RESAMPLE_COUNT = 60, 200
BASELINE_M, MIN_CONFIRMING_VIEW_COUNT = 0.5, 3


def measure_accuracy(
    scenes: Sequence[SceneDetections], learned_fusion: LearnedFusion, pipeline: Pipeline
) -> dict[str, Any]:
    samples = create_evaluation_samples(scenes)
    fusion_methods = list_fusion_methods(learned_fusion) | {
        "learned_without_peer": lambda views: learned_fusion.fuse_views(views[:1])
    }
    matches = {
        name: match_fused_objects(samples, method, pipeline.detector.labels) for name, method in fusion_methods.items()
    }
    frame_weights = np.random.default_rng(0).multinomial(len(scenes), [1 / len(scenes)] * len(scenes), RESAMPLE_COUNT)
    frame_weights = frame_weights.repeat(len(samples) // len(scenes), 1)  # the pairs of one scene are drawn together
    gains = compute_mean_ap(matches["learned"], frame_weights) - compute_mean_ap(matches["late"], frame_weights)
    return {name: round(float(compute_mean_ap(values)[0]), 1) for name, values in matches.items()} | {
        "learned_minus_late_95": np.percentile(gains, (2.5, 97.5)).round(1).tolist(),
        "precision_and_recall": {
            name: np.round(values.compute_precision_and_recall(pipeline.score_threshold), 2).tolist()
            for name, values in matches.items()
        },
        "pairs": len(samples),
        "max_bytes": max(count_message_bytes(view.payload) for scene in scenes for view in scene.views),
    }


def count_message_bytes(payload: bytes) -> int:
    layout = create_message("std_msgs/msg/MultiArrayLayout", dim=[], data_offset=0)
    return len(
        serialize_message(
            create_message("std_msgs/msg/UInt8MultiArray", layout=layout, data=np.frombuffer(payload, np.uint8))
        )
    )


def measure_cost_ms(pipeline: Pipeline, learned_fusion: LearnedFusion) -> dict[str, list[float]]:
    """Return p50 and p99 of each step. Fusion is timed from the peers' bytes to the robot's boxes."""
    times = defaultdict(list)

    def time_call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        start_time = time.perf_counter()
        return_value = function(*arguments)
        times[name].append((time.perf_counter() - start_time) * 1000)
        return return_value

    def fuse_payloads(
        result: Any, size: Any, payloads: list[tuple[bytes, np.ndarray]], network: LearnedFusion | None
    ) -> None:
        observations = [
            ((message := deserialize_payload(payload)).instances, transform @ message.pose)
            for payload, transform in payloads
        ]
        request = create_fusion_request(pipeline, size, observations=observations, learned_fusion=network)
        fuse_detections(request, result, IDENTITY_TRANSFORM)

    for seed in range(TIMED_ROOM_COUNT):
        robot, *peers = simulate_scene(np.random.default_rng([EVALUATION_SEED_STREAM, 2, seed])).views
        payloads, size = [], robot.frame.size
        for peer in peers:
            payload = time_call("sharing", create_payload, create_fusion_request(pipeline, size), pipeline(peer.frame))
            payloads.append((payload, np.linalg.solve(robot.pose, peer.pose)))
        for (name, network), count in itertools.product({"learned": learned_fusion, "late": None}.items(), (1, 3)):
            result = pipeline(robot.frame)
            time_call(
                name if count == 1 else f"{name}, {count} peers", fuse_payloads, result, size, payloads[:count], network
            )
        time_call("3D boxes of the detections", estimate_boxes_3d, robot.frame, result.detections)
        time_call("3D boxes of all candidates", add_boxes_3d, robot.frame, result, pipeline.get_box_options())
    return {name: np.percentile(values, (50, 99)).round(2).tolist() for name, values in times.items()}


def measure_kitchen(directory: Path, learned_fusion: LearnedFusion, pipeline: Pipeline) -> dict[str, Any]:
    """Count objects in a sequence without labels. One is confirmed if several views outside the pair report it."""
    pipeline.configure(modality="dhs")  # the kitchen's color is not aligned with its depth
    frames, poses = (values[:60:10] + values[60:] for values in load_kitchen_sequence(directory))
    to_upright, views = np.linalg.inv(poses[0] @ compute_gravity_aligned_pose(frames[0].up)), []
    for frame, pose in zip(frames, poses, strict=True):
        instances = create_instances(pipeline(frame), frame.size, pipeline.detector.bundle)
        views.append(instances.apply_transform(to_upright @ pose @ compute_gravity_aligned_pose(frame.up)))

    def select_confident(objects: BoxArrays3D) -> BoxArrays3D:
        return objects.select_rows(objects.scores >= pipeline.score_threshold)

    def contains_box(objects: BoxArrays3D, label: str, box: np.ndarray) -> bool:
        return any(compute_rotated_iou(box, values) >= MATCH_IOU for values in objects.boxes[objects.labels == label])

    confident_objects, counts = [select_confident(view.objects) for view in views], defaultdict(list)
    for pair in itertools.combinations(range(len(views)), 2):
        if np.linalg.norm(views[pair[0]].camera - views[pair[1]].camera) < BASELINE_M:
            continue
        others = [values for index, values in enumerate(confident_objects) if index not in pair]
        for name, method in list_fusion_methods(learned_fusion).items():
            objects, pair_counts = select_confident(method([views[index] for index in pair])), [0, 0, 0]
            for row, (label, box) in enumerate(zip(objects.labels, objects.boxes, strict=True)):
                is_confirmed = sum(contains_box(values, label, box) for values in others) >= MIN_CONFIRMING_VIEW_COUNT
                pair_counts[
                    2 if contains_box(objects.select_rows(slice(row)), label, box) else int(not is_confirmed)
                ] += 1
            counts[name].append(pair_counts)
    categories = ("confirmed", "unconfirmed", "duplicates")
    means = {
        name: dict(zip(categories, np.mean(values, 0).round(2).tolist(), strict=True))
        for name, values in counts.items()
    }
    return means | {"pairs": len(counts["alone"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="the real data that the tests use")
    parser.add_argument(
        "--dataset", type=Path, metavar="DIR", help="also score its val frames, each split in two views"
    )
    parser.add_argument("--label-images", metavar="DIR", help="the object masks of --dataset")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--rooms", type=int, default=300)
    parser.add_argument("--out", type=Path, default=Path("build/cooperative.json"))
    options = parser.parse_args()
    enable_memory_reuse()
    pipeline = Pipeline(model=options.model, tracking=False, candidates=FUSION_CANDIDATES)
    if (learned_fusion := compile_learned_fusion(pipeline.detector.bundle)) is None:
        parser.error(f"{pipeline.detector} has no learned fusion; `yonod train fusion` makes one")
    metrics = measure_accuracy(
        load_scene_detections(pipeline, SceneDataset(EVALUATION_SEED_STREAM, 0), options.rooms),
        learned_fusion,
        pipeline,
    )
    metrics |= {
        "model": str(pipeline.detector),
        "scenes": "simulated rooms",
        "ms": measure_cost_ms(pipeline, learned_fusion),
    }
    if options.dataset:
        if not options.label_images:
            parser.error("--dataset requires --label-images")
        val = open_dataset(options.dataset, ["val"])
        splits = load_scene_detections(
            pipeline, SceneDataset(EVALUATION_SEED_STREAM, 0, val, options.label_images), len(val)
        )
        metrics["val_splits"] = measure_accuracy(splits, learned_fusion, pipeline)
        metrics["max_bytes"] = max(metrics["max_bytes"], metrics["val_splits"]["max_bytes"])
    if options.data:
        metrics["7scenes_kitchen"] = measure_kitchen(options.data / "7scenes_kitchen", learned_fusion, pipeline)
    write_json(options.out, metrics)
    for name, value in metrics.items():
        print(f"{name}: {json.dumps(value)}")


if __name__ == "__main__":
    main()
