"""Decoding a dataset once, into arrays of one image size.

Images are stretched to that size. Boxes and intrinsics use the coordinates of `grid_sample`, -1 to 1 across the image,
so they do not depend on it.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import compute_sha256
from yonod_ros.core.frame import HORIZONTAL_CAMERA_UP
from yonod_ros.core.geometry.camera import Intrinsics, Size
from yonod_ros.core.labels import PAPER_CLASSES
from yonod_ros.core.process import count_usable_cores
from yonod_ros.core.resources import expand_user_path
from yonod_ros.data.datasets.coco import UNSPLIT
from yonod_ros.data.datasets.loading import open_dataset
from yonod_ros.data.datasets.validation import raise_dataset_errors
from yonod_ros.data.labeled_frame import LabeledFrame
from yonod_ros.data.simulation.random_rooms import render_training_view
from yonod_ros.training.augmentation.copy_paste import paste_objects
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.augmentation.view_synthesis import synthesize_random_low_view
from yonod_ros.training.augmentation.viewpoint import get_intrinsics, randomize_viewpoint
from yonod_ros.training.config import DatasetConfig
from yonod_ros.training.instance_masks import get_label_image_path, read_instance_mask
from yonod_ros.training.mixed.array_cache import Arrays, load_cached_arrays
from yonod_ros.training.mixed.prefetch import map_prefetched

MAX_BOX_COUNT = 64
NO_CLASS = -1
LOW_VIEW_PROBABILITY = 0.6  # of a synthesized view
COPY_PASTE_PROBABILITY = 0.7
FRAMES_PER_CHUNK = 16


class FrameSource:
    """One entry of `datasets`: a dataset's frames, views synthesized from them, or simulated rooms."""

    def __init__(self, name: str, config: DatasetConfig, root: Path, split: str) -> None:
        self.name, self.config, self._root = name, config, root
        self.size = config.size
        self.dataset = dataset = (
            open_dataset(self._resolve_path(config.path), [split, UNSPLIT], allow_unlabeled=True)
            if config.path
            else None
        )
        if dataset is not None:
            raise_dataset_errors(dataset.name, dataset.errors)
            if not dataset.records:
                raise InputError(f"datasets.{name}: {dataset.name} has no frames")
        self.class_names = PAPER_CLASSES if dataset is None else dataset.labels
        self.has_depth = dataset is None or any(record.depth for record in dataset.records)
        self.digest = f"{dataset and dataset.digest} {config.synthesized_views}"

    def __len__(self) -> int:
        return self.config.synthesized_views or len(self.dataset or ())

    @functools.cached_property
    def cache_key(self) -> str:
        """Changes with the annotations, and with the path or modification time of any image."""
        records = self.dataset.records if self.dataset else []
        paths = [path for record in records for path in (record.rgb, record.depth) if path]
        if self.config.label_images:
            paths += [
                get_label_image_path(record, str(self._resolve_path(self.config.label_images))) for record in records
            ]
        versions = [(str(path), path.stat().st_mtime_ns) for path in paths]
        return compute_sha256(f"{self.digest} {self.size} {versions}".encode())

    def load_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of `_encode_frame` for all frames, from the cache if possible."""
        return load_cached_arrays("frames", self.cache_key, self._generate_chunks)

    def _resolve_path(self, path: str) -> Path:
        return expand_user_path(self._root) / expand_user_path(path)

    def _generate_chunks(self) -> Iterator[Arrays]:
        def encode_chunk(start: int) -> Arrays:
            indices = range(start, min(start + FRAMES_PER_CHUNK, len(self)))
            rows = [self._encode_frame(index) for index in indices]
            return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

        starts = range(0, len(self), FRAMES_PER_CHUNK)
        chunks = map_prefetched(encode_chunk, starts, count_usable_cores())
        yield from tqdm(chunks, f"decoding {self.name}", len(starts), leave=False, disable=None)

    def _load_frame(self, index: int) -> LabeledFrame:
        rng = np.random.default_rng(index)
        if self.dataset is None:
            room = render_training_view(rng, self.size)
            return LabeledFrame(room.frame, room.boxes, room.labels)
        if not self.config.label_images:
            return self.dataset[index]
        dataset, directory = self.dataset, str(self._resolve_path(self.config.label_images))

        def load_sample(frame_index: int) -> AugmentationSample:
            sample = dataset[frame_index]
            mask = read_instance_mask(get_label_image_path(dataset.records[frame_index], directory), sample)
            return AugmentationSample(**vars(sample), instance_mask=mask)

        view = randomize_viewpoint(load_sample(index % len(dataset)), self.size, rng)
        if rng.random() < COPY_PASTE_PROBABILITY:
            view = paste_objects(view, load_sample(int(rng.integers(len(dataset)))), rng)
        return synthesize_random_low_view(view, rng) if rng.random() < LOW_VIEW_PROBABILITY else view

    def _encode_frame(self, frame_index: int) -> Arrays:
        sample = self._load_frame(frame_index)
        frame, (width, height) = sample.frame, self.size
        half_size, camera = np.array(frame.size) / 2, get_intrinsics(frame)
        if self.dataset and not frame.intrinsics and not self.config.synthesized_views:  # A color-only frame has none.
            camera = Intrinsics(*(self.dataset.records[frame_index].intrinsics or camera))
        areas = (sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1)
        keep_indices = np.argsort(-areas, kind="stable")[: min(np.count_nonzero(areas), MAX_BOX_COUNT)]
        boxes, class_indices = np.zeros((MAX_BOX_COUNT, 4), np.float32), np.full(MAX_BOX_COUNT, NO_CLASS)
        boxes[: len(keep_indices)] = sample.boxes[keep_indices] / np.tile(half_size, 2) - 1
        class_indices[: len(keep_indices)] = [self.class_names.index(sample.labels[index]) for index in keep_indices]
        color = np.zeros((height, width, 3), np.uint8) if frame.rgb is None else _resize_color(frame.rgb, self.size)
        focal, principal_point = camera[:2] / half_size, np.add(camera[2:], 0.5) / half_size - 1
        arrays = {
            "color": color,
            "intrinsics": np.hstack([focal, principal_point], dtype=np.float32),
            "up": np.array(frame.up or HORIZONTAL_CAMERA_UP, np.float32),
            "sensors": np.array([frame.rgb is not None, frame.depth is not None]),
            "boxes": boxes,
            "class_indices": class_indices,
        }
        if self.has_depth:
            depth = np.zeros((height, width), np.float32) if frame.depth is None else frame.depth
            arrays["depth"] = cv2.resize(depth, self.size, interpolation=cv2.INTER_NEAREST_EXACT).astype(np.float16)
        return arrays


def _resize_color(image: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if image.shape[1] > size[0] else cv2.INTER_LINEAR)
