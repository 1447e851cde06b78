"""A teacher's boxes for the labels that a dataset does not annotate, and its features for distillation."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.core.labels import map_class_names
from yonod_ros.core.model_spec import ArchitectureType
from yonod_ros.inference.architectures import load_network
from yonod_ros.inference.bundle import Bundle
from yonod_ros.modeling.dense import STRIDE, DenseDetector
from yonod_ros.training.config import Precision
from yonod_ros.training.mixed.array_cache import Arrays, load_cached_arrays
from yonod_ros.training.mixed.canvas import CanvasBatch, iterate_canvases
from yonod_ros.training.mixed.class_mapping import ClassMapping
from yonod_ros.training.mixed.frames import MAX_BOX_COUNT, FrameSource
from yonod_ros.training.precision import create_autocast, select_dtype
from yonod_ros.training.teacher_features import fit_pca

FEATURE_COUNT = 64  # Principal components.
FEATURE_GRID_SIZE = (32, 24)
PCA_FRAMES_PER_DATASET = 32
MAX_CANDIDATE_COUNT = 300
MIN_SCORE = 0.2
SCORE_RANGE = (0.1, 0.6)  # Teacher scores that become the targets 0 and 1.
SAME_CLASS_IOU, ANY_CLASS_IOU = 0.45, 0.7  # A box is a duplicate above these.
MATCH_IOU = 0.5


class Teacher:
    """Labels color images. Its results are cached, and the network is loaded only on a cache miss."""

    def __init__(
        self, bundle: Bundle, labels: Sequence[str], sources: Sequence[FrameSource], device: torch.device
    ) -> None:
        if bundle.spec.architecture.kind is not ArchitectureType.DENSE or Modality.RGB not in bundle.spec.modalities:
            raise InputError(f"teacher must be a dense model that is trained on rgb; {bundle.name} is not")
        self._bundle, self._sources, self._device = bundle, sources, device
        matches = map_class_names(labels, bundle.spec.labels)
        self.has_label = np.array([label in matches for label in labels])
        self._columns = [bundle.spec.labels.index(matches[label]) if label in matches else 0 for label in labels]
        self._cache_key = f"{bundle.digest} {[source.cache_key for source in sources]}"

    def label_frames(self, source: FrameSource, mapping: ClassMapping) -> dict[str, np.ndarray]:
        """Return `boxes` and `class_scores`, with the annotations merged in, and `features` for each frame."""
        key = f"{self._cache_key} {source.cache_key} {self._columns} {self.has_label} {mapping.candidates.tolist()}"
        return load_cached_arrays("teacher", key, lambda: self._generate_labels(source, mapping))

    @functools.cached_property
    def _network(self) -> DenseDetector:
        network = load_network(self._bundle)
        assert isinstance(network, DenseDetector)
        return network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _iterate_canvases(self, source: FrameSource, indices: np.ndarray) -> Iterator[CanvasBatch]:
        size = self._bundle.spec.input_size
        return iterate_canvases(source.load_arrays(), indices, size, self._device, f"labeling {source.name}")

    @torch.no_grad()
    def _run_network(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return features (B, channels, h, w), scores (B, cells, labels), and boxes (B, cells, 4) in -1 to 1."""
        with create_autocast(select_dtype(Precision.AUTO, self._device), self._device):
            features = self._network.extract_features(images)
            logits, boxes = self._network.predict_boxes(features.merged, images)
        scale = boxes.new_tensor(self._bundle.spec.input_size * 2) / 2
        return features.coarse.float(), logits.sigmoid()[..., self._columns], boxes / scale - 1

    def _detect_with_flip(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As `_run_network`, averaged with the result for the mirrored images."""
        features, scores, boxes = self._run_network(images)
        flipped_features, *flipped = self._run_network(images.flip(3))
        flipped_scores, flipped_boxes = (
            values.unflatten(1, (-1, images.shape[3] // STRIDE)).flip(2).flatten(1, 2) for values in flipped
        )
        left, top, right, bottom = flipped_boxes.unbind(-1)
        weight, flipped_weight = (values.amax(-1, keepdim=True) + 1e-6 for values in (scores, flipped_scores))
        boxes = boxes.lerp(torch.stack([-right, top, -left, bottom], -1), flipped_weight / (weight + flipped_weight))
        return (features + flipped_features.flip(3)) / 2, (scores + flipped_scores) / 2, boxes

    def _fit_projection(self) -> Iterator[Arrays]:
        rows = []
        for source in self._sources:
            indices = np.unique(np.linspace(0, len(source) - 1, PCA_FRAMES_PER_DATASET).astype(int))
            for batch in self._iterate_canvases(source, indices):
                features = batch.crop_maps(self._run_network(batch.images)[0], FEATURE_GRID_SIZE)
                rows.append(features.permute(0, 2, 3, 1).flatten(0, 2))
        mean, basis = fit_pca(torch.cat(rows), FEATURE_COUNT)
        basis = functional.pad(basis, (0, FEATURE_COUNT - basis.shape[1]))
        yield {"mean": mean.cpu().numpy(), "basis": basis.cpu().numpy()}

    def _generate_labels(self, source: FrameSource, mapping: ClassMapping) -> Iterator[Arrays]:
        def to_device(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=self._device)

        projection = load_cached_arrays("projection", self._cache_key, self._fit_projection)
        mean, basis, arrays = to_device(projection["mean"]), to_device(projection["basis"]), source.load_arrays()
        has_label, is_annotated = to_device(self.has_label), to_device(mapping.is_annotated)
        for batch in self._iterate_canvases(source, np.arange(len(source))):
            has_color = to_device(arrays["sensors"][batch.indices, 0])[:, None, None]
            features, scores, boxes = self._detect_with_flip(batch.images)
            boxes, class_scores = merge_teacher_boxes(
                (boxes / batch.extents.repeat(1, 2)[:, None]).clamp(-1, 1),
                scores * has_label * has_color,
                to_device(arrays["boxes"][batch.indices]),
                to_device(mapping.candidates[arrays["class_indices"][batch.indices]]),
                is_annotated,
            )
            features = batch.crop_maps(
                torch.einsum("bchw,cf->bfhw", features - mean[:, None, None], basis), FEATURE_GRID_SIZE
            )
            yield {
                "boxes": boxes.cpu().numpy(),
                "class_scores": (class_scores * 255).round().to(torch.uint8).cpu().numpy(),
                "features": features.half().cpu().numpy(),
            }


def merge_teacher_boxes(
    boxes: Tensor, scores: Tensor, gt_boxes: Tensor, gt_candidates: Tensor, is_annotated: Tensor
) -> tuple[Tensor, Tensor]:
    """Complete a batch's annotations with a teacher's dense predictions.

    The teacher divides the score of an ambiguous annotation among its candidate labels, and adds boxes with soft
    scores for the labels that are not annotated.

    Args:
        boxes: (B, cells, 4) of the teacher.
        scores: (B, cells, labels) of the teacher.
        gt_boxes: (B, N, 4).
        gt_candidates: (B, N, labels) bool, the labels that each annotation may have. Padding has none.
        is_annotated: (labels,) bool.

    Returns:
        At most MAX_BOX_COUNT boxes (B, M, 4) and their target scores (B, M, labels), which are 0 for padding.
    """
    is_match = box_iou(gt_boxes, boxes).nan_to_num() > MATCH_IOU
    votes = is_match.float() @ scores.square()
    votes = (votes + 1e-8) * gt_candidates
    gt_scores = votes / votes.sum(-1, keepdim=True).clamp(min=1e-12)

    scores = scores * ~is_annotated
    order = scores.amax(-1).topk(min(MAX_CANDIDATE_COUNT, scores.shape[1])).indices[..., None]
    boxes, scores = boxes.take_along_dim(order, 1), scores.take_along_dim(order, 1)
    best_scores, best_labels = scores.max(-1)
    # Fast NMS, with the annotations ranked above all predictions.
    all_boxes = torch.cat([gt_boxes, boxes], 1)
    all_labels = torch.cat([gt_candidates, functional.one_hot(best_labels, scores.shape[-1]).bool()], 1)
    is_same_class = all_labels.take_along_dim(best_labels[:, None], 2)
    overlap = box_iou(all_boxes, boxes).nan_to_num() * all_labels.any(-1, keepdim=True)
    is_duplicate = overlap > torch.where(is_same_class, SAME_CLASS_IOU, ANY_CLASS_IOU)
    is_kept = (best_scores >= MIN_SCORE) & ~is_duplicate.triu(1 - gt_boxes.shape[1]).any(1)
    targets = ((scores - SCORE_RANGE[0]) / (SCORE_RANGE[1] - SCORE_RANGE[0])).clamp(0, 1) * is_kept[..., None]

    priority = torch.cat([2.0 * gt_candidates.any(-1), best_scores * is_kept], 1)
    order = priority.topk(min(MAX_BOX_COUNT, priority.shape[1])).indices[..., None]
    return all_boxes.take_along_dim(order, 1), torch.cat([gt_scores, targets], 1).take_along_dim(order, 1)
