"""A model bundle: a directory with `model.json` and `weights.safetensors`. Loading one executes no code from it."""

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, compute_sha256, read_json, write_json
from yonod_ros.core.model_spec import FORMAT_VERSION, ModelSpec
from yonod_ros.core.outputs import write_atomically
from yonod_ros.core.validation import Number, parse_record, parse_value
from yonod_ros.encoding.arrays import Array
from yonod_ros.inference.weight_compression import decompress_weights
from yonod_ros.inference.weight_integrity import (
    CHECKSUM_KEY,
    STRICT_ZERO_RUN_BYTES,
    deserialize_weights,
    serialize_weights,
    validate_weights,
)

if TYPE_CHECKING:
    from torch import Tensor

type ActivationRanges = dict[str, tuple[float, float]]  # the minimum and the maximum input of a layer, by its name

logger = logging.getLogger(__name__)

SPEC_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
INT8_FILE = "int8.json"
FUSION_FILE = "fusion.safetensors"
GRAPH_FILE, FUSION_GRAPH_FILE = "graph.safetensors", "fusion_graph.safetensors"
# In the order in which to write them.
BUNDLE_FILES = (WEIGHTS_FILE, INT8_FILE, GRAPH_FILE, FUSION_FILE, FUSION_GRAPH_FILE, SPEC_FILE)


@dataclass(frozen=True)
class Bundle:
    path: Path
    spec: ModelSpec
    state_dict: dict[str, Array] = field(repr=False)  # under the names in the file
    file_digest: str  # the SHA-256 of the weights file
    int8_ranges: ActivationRanges = field(default_factory=dict, repr=False)  # empty unless it is calibrated

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def digest(self) -> str:
        """Changes whenever the weights or the spec do. `vision_info.database_version` is derived from it."""
        return compute_sha256(f"{_format_for_digest(self.spec)} {self.file_digest}".encode())

    def get_weights(self) -> dict[str, "Tensor"]:
        """Return the state dict under the network's names, as tensors that share its memory."""
        import torch

        return {name: torch.from_numpy(value) for name, value in self.state_dict.items()}


def read_bundle(directory: Path) -> Bundle:
    """Read and validate the bundle in `directory`."""
    if not (directory / SPEC_FILE).is_file():
        raise InputError(f"{directory}: a model is a directory that holds {SPEC_FILE} and {WEIGHTS_FILE}")
    document = read_json(directory / SPEC_FILE)
    with annotate_file_errors(directory / SPEC_FILE):
        if isinstance(document, dict) and (version := document.get("format_version")) != FORMAT_VERSION:
            raise InputError(f"format_version is {version!r}, and this release reads {FORMAT_VERSION}")
        spec = parse_record(ModelSpec, document)
    with annotate_file_errors(directory / WEIGHTS_FILE):
        file_bytes = (directory / WEIGHTS_FILE).read_bytes()
        compressed, metadata = deserialize_weights(file_bytes)
        weights = decompress_weights(compressed)
    file_digest = compute_sha256(file_bytes)
    if (ranges := _read_ranges(directory, file_digest)) is None:
        if CHECKSUM_KEY not in metadata:
            with annotate_file_errors(directory / WEIGHTS_FILE):
                _validate_unmatched_weights(compressed)
        logger.warning("%s is for other weights; `yonod export --calibrate` renews it", directory / INT8_FILE)
    return Bundle(directory.resolve(), spec, weights, file_digest, ranges or {})


def save_ranges(bundle: Bundle, ranges: ActivationRanges) -> None:
    """Write the int8 `ranges` into `bundle`, with the digest of the weights that they were measured on."""
    write_json(bundle.path / INT8_FILE, {"weights_sha256": bundle.file_digest, "ranges": ranges}, indent=None)


def save_bundle(directory: Path, spec: ModelSpec, weights: Mapping[str, Array]) -> None:
    """Write `spec` and `weights` to `directory`, each file atomically."""
    save_weights(directory, weights)
    write_json(directory / SPEC_FILE, dataclasses.asdict(spec))


def save_weights(directory: Path, weights: Mapping[str, Array]) -> None:
    with write_atomically(directory / WEIGHTS_FILE) as temporary_path:
        temporary_path.write_bytes(serialize_weights(weights))


def _read_ranges(directory: Path, file_digest: str) -> ActivationRanges | None:
    """Return None if they were measured on weights with another digest than `file_digest`."""
    if not (path := directory / INT8_FILE).is_file():
        return {}
    document = read_json(path)
    with annotate_file_errors(path):
        if not (isinstance(document, dict) and isinstance(ranges := document.get("ranges"), dict)):
            raise InputError("it has no ranges")
        if document.get("weights_sha256") == file_digest:
            return parse_value(dict[str, tuple[Number, Number]], ranges, "ranges")
    return None


def _validate_unmatched_weights(weights: Mapping[str, np.ndarray]) -> None:
    """Weights without a checksum that do not match int8.json are either corrupt, or from training further."""
    if any(value.dtype == np.float16 for value in weights.values()):  # training writes float32
        raise InputError(
            f"damaged weights (they do not match the digest in {INT8_FILE}). "
            f"If they were replaced on purpose, delete {INT8_FILE}"
        )
    validate_weights(weights, STRICT_ZERO_RUN_BYTES)


def _format_for_digest(spec: ModelSpec) -> str:
    """This text is a stored format, whatever the classes are named: changing it changes every published digest."""
    architecture, recipe = spec.architecture, spec.recipe
    modalities = [f"<Modality.{modality.upper()}: '{modality}'>" for modality in spec.modalities]
    return (
        f"ModelSpec(architecture=Architecture(backbone={architecture.backbone!r}, width={architecture.width}, "
        f"kind=<Kind.{architecture.kind.upper()}: '{architecture.kind}'>, partner={architecture.partner!r}, "
        f"partner_width={architecture.partner_width}), labels={spec.labels!r}, input_size={spec.input_size!r}, "
        f"recipe=Recipe(angle_step={recipe.angle_step}, fill_levels={recipe.fill_levels}, patch={recipe.patch}, "
        f"resize_first={recipe.resize_first}, shaded={recipe.shaded}), score_threshold={spec.score_threshold!r}, "
        f"modalities=({', '.join(modalities)}{',' if len(modalities) == 1 else ''}), masks={spec.masks}, "
        f"format_version={spec.format_version})"
    )
