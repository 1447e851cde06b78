"""A loaded model: from frames and modalities to boxes. It holds no state of any stream."""

import itertools
import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from yonod_ros.core.errors import create_unknown_name_error, summarize_error
from yonod_ros.core.frame import Frame, Modality
from yonod_ros.core.geometry.camera import Size, format_size
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.process import release_freed_memory
from yonod_ros.core.result import Detection, EncodedImage
from yonod_ros.core.settings import InferenceConfig
from yonod_ros.encoding.encoder import DeviceImage
from yonod_ros.inference.loading import open_bundle, read_file_signatures, resolve_model_path
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions
from yonod_ros.inference.predictor import Predictor, list_batch_sizes
from yonod_ros.inference.runtime_selection import create_predictor

logger = logging.getLogger(__name__)


class InferenceRequest(NamedTuple):
    frame: Frame  # with its up vector, if the modality uses depth
    modality: Modality
    score_threshold: float
    class_mask: np.ndarray  # from `Detector.create_class_mask`
    with_masks: bool
    is_live: bool = False  # the frame must not wait for a compilation
    is_resampled: bool = False  # it is a rotated or reprojected view, which may get a larger input
    allows_other_size: bool = True  # than the model's default input


class InferenceOutput(NamedTuple):
    detections: list[Detection]  # best first
    masks: np.ndarray | None  # an (H, W) instance image, if the model has masks
    network_input: EncodedImage
    logits: np.ndarray | None  # (N, labels), from a dense network

    def select_masks(self, indices: Sequence[int]) -> np.ndarray | None:
        """Return `masks` for only the detections at `indices`, numbered from 1 in that order."""
        if self.masks is None:
            return None
        new_numbers = np.zeros(256, np.uint8)
        new_numbers[np.add(indices, 1).astype(int)] = np.arange(len(indices)) + 1
        return new_numbers[self.masks]


class Detector:
    """Loads the model that `config` names, on the fastest runtime that passes its self-check."""

    def __init__(self, config: InferenceConfig) -> None:
        self.config = config
        self._file_signatures = self._read_file_signatures()  # before the files, so that no change is missed
        self.bundle = open_bundle(config.model, config.checkpoint_labels, config.requires_cpu)
        self.predictor, self.fallbacks = create_predictor(config, self.bundle)
        self.labels, self.modalities = self.bundle.spec.labels, self.bundle.spec.modalities
        self._attempted_batch_sizes: set[int] = set()
        self._predictor_by_size: dict[Size, Future[Predictor]] = {}
        self._compiler = ThreadPoolExecutor(1, "yonod compilation")
        release_freed_memory()

    def __str__(self) -> str:
        return f"{self.bundle.name} on {self.predictor.runtime}"

    @property
    def max_batch_size(self) -> int:
        return max(self.predictor.batch_sizes)

    def has_changed_on_disk(self) -> bool:
        """Return whether loading the same config again would read other files."""
        return self._read_file_signatures() != self._file_signatures

    def create_class_mask(self, classes: Sequence[str]) -> np.ndarray:
        """Return a (labels,) bool mask of `classes`, in any spelling. Empty `classes` select all labels."""
        keys = [normalize_label(label) for label in self.labels]
        return np.isin(keys, [normalize_label(self.find_label(name)) for name in classes] or keys)

    def find_label(self, name: str) -> str:
        """Return the model's label for the class `name`, in any spelling."""
        for label in self.labels:
            if normalize_label(label) == normalize_label(name):
                return label
        raise create_unknown_name_error("class", name, self.labels)

    def compile_batch_sizes(self, camera_count: int) -> None:
        """Compile batches for `camera_count` cameras, if the runtime gains by them."""
        for batch_size in list_batch_sizes(camera_count) if self.predictor.supports_batches else ():
            if batch_size in self._attempted_batch_sizes:
                continue
            self._attempted_batch_sizes.add(batch_size)
            try:
                self.predictor.add_batch_size(batch_size)
            except Exception as error:  # frames then run in smaller batches
                self._add_fallback(f"batches of {batch_size} cannot be used: {summarize_error(error)}")

    def detect_objects(self, requests: Sequence[InferenceRequest]) -> list[InferenceOutput]:
        """Encode and run `requests`, in the largest batches that are compiled."""
        outputs: list[InferenceOutput] = []
        for predictor, group in itertools.groupby(requests, self._select_predictor):
            remaining = list(group)
            while remaining:
                batch_size = max(size for size in predictor.batch_sizes if size <= len(remaining))
                outputs += self._run_batch(predictor, remaining[:batch_size])
                del remaining[:batch_size]
        return outputs

    def _select_predictor(self, request: InferenceRequest) -> Predictor:
        """Another input size is compiled when a frame first needs it. Live frames use the default size meanwhile."""
        frame_size = request.frame.size
        if not (
            request.allows_other_size
            and all(frame_size)
            and (size := self.predictor.select_other_input_size(frame_size, request.is_resampled))
        ):
            return self.predictor
        if size not in self._predictor_by_size:
            self._predictor_by_size[size] = self._compiler.submit(self._compile_input_size, size)
        future = self._predictor_by_size[size]
        return future.result() if future.done() or not request.is_live else self.predictor

    def _compile_input_size(self, size: Size) -> Predictor:
        try:
            return self.predictor.create_for_input_size(size)
        except Exception as error:  # each runtime has its own exception types
            self._add_fallback(f"an input of {format_size(size)} cannot be used: {summarize_error(error)}")
            return self.predictor

    def _add_fallback(self, reason: str) -> None:
        self.fallbacks.append(reason)
        logger.warning("%s", reason)

    def _run_batch(self, predictor: Predictor, requests: Sequence[InferenceRequest]) -> list[InferenceOutput]:
        images, options = [], []
        for request in requests:
            image, letterbox = predictor.encoder.encode_frame(request.frame, request.modality)
            images.append(image)
            options.append(
                PostprocessOptions(letterbox, request.score_threshold, request.class_mask, request.with_masks)
            )
        predictions = predictor.predict_batch(images, options)
        return [
            InferenceOutput(
                self._create_detections(arrays), arrays.render_instance_image(), DeviceImage(image), arrays.logits
            )
            for arrays, image in zip(predictions, images, strict=True)
        ]

    def _create_detections(self, arrays: DetectionArrays) -> list[Detection]:
        rows = zip(arrays.classes.tolist(), arrays.scores.tolist(), arrays.boxes.tolist(), strict=True)
        return [Detection(self.labels[class_index], score, tuple(box)) for class_index, score, box in rows]

    def _read_file_signatures(self) -> list[tuple[int, ...]]:
        return read_file_signatures(resolve_model_path(self.config.model, self.config.requires_cpu))
