"""The datasets of a run whose config has `datasets`."""

from pathlib import Path

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import compute_sha256
from yonod_ros.core.frame import Modality
from yonod_ros.training.config import TrainConfig
from yonod_ros.training.mixed.class_mapping import collect_labels, list_target_names
from yonod_ros.training.mixed.config import parse_dataset_configs
from yonod_ros.training.mixed.frames import FrameSource


class DatasetMixture:
    """Opens the entries of `config.datasets`, and describes their union as a `Dataset` describes itself."""

    def __init__(self, config: TrainConfig) -> None:
        entries = parse_dataset_configs(config)
        self.sources = [FrameSource(name, entry, Path(config.dataset), config.split) for name, entry in entries.items()]
        self._predicts_depth = bool(config.depth_predictor)
        self.name = " + ".join(entries)
        self.labels = config.labels or collect_labels(self.sources)
        self.digest = compute_sha256(str([source.digest for source in self.sources]).encode())
        for source in self.sources:
            list_target_names(source)  # Raises for a misspelled class.
            if not any(any(self._find_usable_frames(source, input_type.modality)) for input_type in config.inputs):
                raise InputError(
                    f"no frame of datasets.{source.name} has the images for inputs={','.join(config.inputs)}"
                )

    def __len__(self) -> int:
        return sum(map(len, self.sources))

    def list_indices_with(self, modality: Modality) -> list[int]:
        """Return the frames that have the images for `modality`, counted across the sources. Predicted depth counts."""
        usable_mask = [is_usable for source in self.sources for is_usable in self._find_usable_frames(source, modality)]
        return [index for index, is_usable in enumerate(usable_mask) if is_usable]

    def _find_usable_frames(self, source: FrameSource, modality: Modality) -> list[bool]:
        if source.dataset is None or (self._predicts_depth and not source.has_depth):
            return [True] * len(source)
        indices = set(source.dataset.list_indices_with(modality))
        return [index % len(source.dataset) in indices for index in range(len(source))]
