"""The batches of a run whose config has `datasets`."""

import functools
from collections.abc import Iterator

import numpy as np
import torch

from yonod_ros.core.errors import InputError
from yonod_ros.core.model_spec import ArchitectureType, ModelSpec
from yonod_ros.core.resources import expand_user_path
from yonod_ros.inference.loading import open_bundle
from yonod_ros.training.config import TrainConfig
from yonod_ros.training.distributed import DistributedContext
from yonod_ros.training.mixed.array_cache import Arrays, load_cached_arrays
from yonod_ros.training.mixed.augmentation import BatchAugmenter, MixedBatch, assemble_mosaics, concatenate_batches
from yonod_ros.training.mixed.class_mapping import ClassMapping, build_class_mapping
from yonod_ros.training.mixed.depth_predictor import predict_depth
from yonod_ros.training.mixed.frames import FrameSource
from yonod_ros.training.mixed.mixture import DatasetMixture
from yonod_ros.training.mixed.prefetch import map_prefetched
from yonod_ros.training.mixed.sampling import FrameSampler, SampledFrames
from yonod_ros.training.mixed.teacher import Teacher
from yonod_ros.training.training_dataset import compute_repeat_factors

PREFETCH_THREAD_COUNT = 4
SAMPLES_PER_MOSAIC = 4
ZOOM_RANGE = (0.68, 1.55)
TILE_ZOOM_RANGE = (0.95, 1.7)
BOXES_PER_SAMPLE = 96
FRAMES_PER_CHUNK = 1024


class MixedBatchLoader:
    """Draws, augments and encodes the batches of `mixture` for the model `spec`."""

    def __init__(
        self, config: TrainConfig, mixture: DatasetMixture, spec: ModelSpec, context: DistributedContext
    ) -> None:
        if spec.architecture.kind is not ArchitectureType.DENSE:
            raise InputError(f"datasets requires architecture.kind=dense, got {spec.architecture.kind}")
        sources = mixture.sources
        self._config, self._sources, self._spec, self._context = config, sources, spec, context
        self._mappings = [build_class_mapping(source, spec.labels) for source in sources]
        for source, mapping in zip(sources, self._mappings, strict=True):
            if not config.teacher and not mapping.candidates.any():
                raise InputError(f"datasets.{source.name} has no boxes of the model's labels, so it needs a teacher")
        self._modalities = [item.modality for item in config.inputs if item.modality in spec.modalities]

    @property
    def samples_per_epoch(self) -> int:
        return sum(map(len, self._sources)) * len(self._modalities)

    def iterate_batches(self, steps: range) -> Iterator[MixedBatch]:
        """Fill the caches, then return an iterator over this rank's part of each step's batch."""
        config, context, (width, height) = self._config, self._context, self._spec.input_size
        sampler, batch_size = self._sampler, config.batch_size // context.world_size
        mosaic_count = batch_size // SAMPLES_PER_MOSAIC
        augment_views, augment_tiles = (
            BatchAugmenter(self._spec.recipe, size, self._modalities, context.device, config.compile)
            for size in ((width, height), (width // 2, height // 2))
        )

        def sample_frames(step: int) -> list[SampledFrames]:
            rng = np.random.default_rng([config.seed, step, context.rank])
            parts = [sampler.sample_frames(batch_size - mosaic_count, augment_views.size, ZOOM_RANGE, rng)]
            if mosaic_count:
                parts.append(sampler.sample_frames(4 * mosaic_count, augment_tiles.size, TILE_ZOOM_RANGE, rng))
            return parts

        def build_batch(step: int, parts: list[SampledFrames]) -> MixedBatch:
            torch.manual_seed(np.random.SeedSequence([config.seed, step, context.rank]).generate_state(2)[1])
            views, *tiles = (frames.to(context.device) for frames in parts)
            mosaics = [assemble_mosaics(augment_tiles(frames)) for frames in tiles]
            return concatenate_batches([augment_views(views), *mosaics], BOXES_PER_SAMPLE)

        return map(build_batch, steps, map_prefetched(sample_frames, steps, PREFETCH_THREAD_COUNT))

    @functools.cached_property
    def _sampler(self) -> FrameSampler:
        config, device = self._config, self._context.device
        teacher = None
        if config.teacher:
            teacher = Teacher(open_bundle(config.teacher), self._spec.labels, self._sources, device)
        datasets, frame_weights = [], []
        for source, mapping in zip(self._sources, self._mappings, strict=True):
            arrays = self._load_arrays(source, mapping, teacher)
            sensor_use = np.array([(modality.uses_rgb, modality.uses_depth) for modality in self._modalities])
            weights = (arrays["sensors"][:, None] | ~sensor_use).all(-1).any(-1).astype(float)
            class_indices = arrays.pop("class_indices")
            if config.favour_rare_classes:
                is_present = np.zeros((len(source), len(mapping.candidates)), bool)
                np.put_along_axis(is_present, class_indices, True, axis=1)
                weights *= compute_repeat_factors(is_present & mapping.candidates.any(1))
            datasets.append(arrays)
            frame_weights.append(weights * source.config.weight / weights.sum())
        return FrameSampler(datasets, frame_weights, device)

    def _load_arrays(
        self, source: FrameSource, mapping: ClassMapping, teacher: Teacher | None
    ) -> dict[str, np.ndarray]:
        arrays, predictor = source.load_arrays(), self._config.depth_predictor
        if predictor and not source.has_depth and any(modality.uses_depth for modality in self._modalities):
            arrays |= predict_depth(expand_user_path(predictor), source, self._context.device)
            arrays["sensors"] = np.ones_like(arrays["sensors"])
        if teacher:
            is_known = mapping.is_annotated | (teacher.has_label & arrays["sensors"][:, :1])
            return arrays | teacher.label_frames(source, mapping) | {"is_known": is_known}

        def generate_scores() -> Iterator[Arrays]:
            for start in range(0, len(source), FRAMES_PER_CHUNK):
                yield {"class_scores": mapping.get_class_scores(arrays["class_indices"][start:][:FRAMES_PER_CHUNK])}

        scores = load_cached_arrays("scores", f"{source.cache_key} {mapping.candidates.tolist()}", generate_scores)
        return arrays | scores | {"is_known": np.tile(mapping.is_annotated, (len(source), 1))}
