"""The frozen detector's output on each view of the scenes. That is the slow part of training, so it is cached."""

import io
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from yonod_ros.core.cache import format_entry_name, get_cache_directory, read_entry, store_entry
from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.core.geometry.transforms import compute_gravity_aligned_pose
from yonod_ros.core.labels import map_class_names
from yonod_ros.core.process import count_usable_cores
from yonod_ros.core.resources import compute_source_digest
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.fusion.instances import Instances, create_instances
from yonod_ros.fusion.payload import InstanceMessage, deserialize_payload, serialize_payload
from yonod_ros.pipeline.decision import Decision
from yonod_ros.pipeline.pipeline import Pipeline
from yonod_ros.pipeline.postprocessing import add_boxes_3d
from yonod_ros.training.data_loader import choose_worker_count, load_batches
from yonod_ros.training.fusion.scenes import Scene, simulate_scene, split_scene
from yonod_ros.training.instance_masks import get_label_image_path

TRAINING_SEED_STREAM, EVALUATION_SEED_STREAM = 0, 1  # disjoint sequences of scenes, whatever the seed
SCENES_PER_CACHE_ENTRY = 50
_FRAME_ID = "camera_color_optical_frame"
ARRAY_NAMES = ("labels", "boxes", "payloads", "ends", "poses", "sees")
# The code that determines the detections.
SOURCE_PATHS = (
    "inference", "modeling", "encoding", "pipeline", "data/simulation", "training/augmentation/sensor_noise.py",
    "training/instance_masks.py", "fusion/instances.py", "fusion/payload.py", "training/fusion/scenes.py",
    "training/fusion/scene_detections.py",
)  # fmt: skip


class ViewDetections(NamedTuple):
    payload: bytes
    instances: Instances  # decoded from the payload, in the scene's frame
    visible_mask: np.ndarray  # (objects,) bool


class SceneDetections(NamedTuple):
    """A scene, with instances in place of its frames."""

    labels: np.ndarray
    boxes: np.ndarray
    views: list[ViewDetections]


class SceneDataset(torch.utils.data.Dataset[Scene | InputError]):
    """Simulated rooms or, with a dataset, its frames. Scene n depends only on the seed and n."""

    def __init__(self, stream: int, seed: int, dataset: Dataset | None = None, label_images: str = "") -> None:
        self._seed, self._dataset, self._label_images = [stream, seed], dataset, label_images
        frames = dataset.list_indices_with(Modality.CPPM) if dataset else []
        self._frames = np.random.default_rng(self._seed).permutation(frames).tolist()  # a run may use only some
        if dataset and not self._frames:
            raise InputError(f"no frame of {dataset.name} has both color and depth")
        paths = (
            [(record.path, get_label_image_path(record, label_images)) for record in dataset.records] if dataset else []
        )
        files = [(str(path.resolve()), path.stat().st_mtime_ns) for pair in paths for path in pair]
        self.name = dataset.name if dataset else "simulated rooms"
        self.key = f"{self._seed} {dataset and (dataset.digest, self._frames)} {files}"

    def __getitem__(self, scene_index: int) -> Scene | InputError:
        rng = np.random.default_rng([*self._seed, scene_index])
        if self._dataset is None:
            return simulate_scene(rng)
        index = self._frames[scene_index % len(self._frames)]
        try:
            return split_scene(
                self._dataset[index], get_label_image_path(self._dataset.records[index], self._label_images), rng
            )
        except InputError as error:  # raised in a loader's process, it would reach the user as a traceback
            return error


def load_scene_detections(pipeline: Pipeline, scenes: SceneDataset, count: int) -> list[SceneDetections]:
    """Return the detections in the first `count` of `scenes`. `pipeline` must have `FUSION_CANDIDATES`."""
    detector = pipeline.detector
    key = f"{detector.bundle.digest} {detector.predictor.runtime} {scenes.key} {compute_source_digest(*SOURCE_PATHS)}"
    parts = [
        range(start, min(start + SCENES_PER_CACHE_ENTRY, count)) for start in range(0, count, SCENES_PER_CACHE_ENTRY)
    ]
    names = {part: format_entry_name("scene-detections", f"{key} {part}") for part in parts}
    cached_entries = {part: read_entry(get_cache_directory() / name) for part, name in names.items()}
    generated = _generate_scenes(
        scenes, [scene_index for part in parts if cached_entries[part] is None for scene_index in part], pipeline
    )
    result = []
    for part, data in cached_entries.items():
        if data is None:
            store_entry(
                names[part],
                data := _serialize_scenes(
                    {scene_index: _detect_scene(next(generated), pipeline) for scene_index in part}
                ),
            )
        with np.load(io.BytesIO(data)) as arrays:
            result += [
                _deserialize_scene(*(arrays[f"{scene_index} {name}"] for name in ARRAY_NAMES)) for scene_index in part
            ]
    return [_remap_scene_labels(detector.labels, scene) for scene in result]


def _remap_scene_labels(labels: Sequence[str], scene: SceneDetections) -> SceneDetections:
    label_map = map_class_names(scene.labels.tolist(), labels)
    return scene._replace(labels=np.array([label_map.get(label, label) for label in scene.labels.tolist()], str))


def _generate_scenes(scenes: SceneDataset, scene_indices: list[int], pipeline: Pipeline) -> Iterator[Scene]:
    worker_count = choose_worker_count(pipeline.detector.predictor.runtime.device, count_usable_cores())
    generated = load_batches(scenes, scene_indices, 1, worker_count, operator.itemgetter(0))
    return iter(tqdm(generated, scenes.name, len(scene_indices), unit="scene", leave=False, mininterval=2))


def _detect_scene(scene: Scene, pipeline: Pipeline) -> Sequence[np.ndarray]:
    payloads = []
    for frame, modality, _, _ in scene.views:
        modality = modality if modality in pipeline.detector.modalities else pipeline.detector.modalities[0]
        result = add_boxes_3d(
            frame, pipeline.detect_objects(frame, Decision.from_forced(modality)), pipeline.get_box_options()
        )
        instances = create_instances(result, frame.size, pipeline.detector.bundle)
        payloads.append(
            serialize_payload(InstanceMessage(instances, 0.0, _FRAME_ID, compute_gravity_aligned_pose(result.up)))
        )
    poses = np.array([view.pose for view in scene.views])
    visible_masks = np.array([view.visible_mask for view in scene.views])
    data, ends = np.frombuffer(b"".join(payloads), np.uint8), np.cumsum(list(map(len, payloads)))
    return scene.labels, scene.boxes, data, ends, poses, visible_masks


def _serialize_scenes(scenes: dict[int, Sequence[np.ndarray]]) -> bytes:
    arrays: dict[str, Any] = {
        f"{scene_index} {name}": array
        for scene_index, scene_arrays in scenes.items()
        for name, array in zip(ARRAY_NAMES, scene_arrays, strict=True)
    }
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def _deserialize_scene(*arrays: np.ndarray) -> SceneDetections:
    labels, boxes, data, ends, poses, visible_masks = arrays
    views = []
    for part, pose, visible_mask in zip(np.split(data, ends[:-1]), poses, visible_masks, strict=True):
        message = deserialize_payload(payload := part.tobytes())
        views.append(ViewDetections(payload, message.instances.apply_transform(pose @ message.pose), visible_mask))
    return SceneDetections(labels, boxes, views)
