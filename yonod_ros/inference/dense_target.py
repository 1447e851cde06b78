"""The dense network as a runtime compiles it, and the bundle's graph file, which replaces torch for OpenVINO."""

import contextlib
import importlib.metadata
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from yonod_ros.core.cache import format_entry_name, load_or_build
from yonod_ros.core.errors import summarize_error
from yonod_ros.core.geometry.camera import Size, format_size
from yonod_ros.core.model_spec import ArchitectureType, ModelSpec
from yonod_ros.core.resources import compute_source_digest
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.encoding.letterbox import list_input_sizes
from yonod_ros.inference.bundle import GRAPH_FILE, Bundle, read_bundle
from yonod_ros.inference.export_target import ExportTarget, compute_relative_error
from yonod_ros.inference.graph_file import GraphFile, read_graph_file, require_graph_export, write_graph_file
from yonod_ros.inference.networks import load_weights
from yonod_ros.inference.reference_frame import load_reference_frame

if TYPE_CHECKING:
    from torch import nn

    from yonod_ros.modeling.dense import DenseDetector

logger = logging.getLogger(__name__)

VERIFIED_CELL_COUNT = 10
EXAMPLE_SIZE = (416, 288)


def build_dense_network(spec: ModelSpec, pretrained_backbone: bool = False) -> "DenseDetector":
    from yonod_ros.modeling.dense import DenseDetector  # timm takes seconds to import

    return DenseDetector(spec.architecture, len(spec.labels), pretrained_backbone)


class DenseExportTarget(ExportTarget):
    """From (B, H, W, 3) uint8 to logits (B, cells, classes) and boxes (B, cells, 4).

    With `uses_graph_file`, the graph and the reference come from the bundle if it has them, and else from torch.
    """

    output_names = ("logits", "boxes")

    def __init__(
        self, bundle: Bundle, batch_size: int = 1, size: Size | None = None, uses_graph_file: bool = True
    ) -> None:
        super().__init__(bundle, size or bundle.spec.input_size, batch_size)
        self._uses_graph_file = uses_graph_file

    def load_graph(self) -> bytes:
        if self._graph_file is None:
            return _export_dense_graph(self.bundle, self.size)
        return self._graph_file.blobs.get(f"{format_size(self.size)} graph") or self._graph_file.blobs["graph"]

    def load_reference_outputs(self) -> list[list[np.ndarray]]:
        if self._graph_file is None:
            return super().load_reference_outputs()
        logits, boxes = (self._graph_file.arrays[f"{format_size(self.size)} {name}"] for name in self.output_names)
        return list(map(list, zip(self._split_batches(logits), self._split_batches(boxes), strict=True)))

    def compute_errors(self, actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> dict[str, float]:
        # Detections come from a few cells, whose errors a mean over all cells would hide.
        best_cells = (-expected[0].max(2, keepdims=True)).argsort(1)[:, :VERIFIED_CELL_COUNT]
        actual_boxes, expected_boxes = (np.take_along_axis(outputs[1], best_cells, 1) for outputs in (actual, expected))
        extents = (expected_boxes[..., 2:] - expected_boxes[..., :2]).max(2, keepdims=True).clip(min=1)
        return {
            "logits": compute_relative_error(actual[0], expected[0]),
            "scores": float(np.abs(np.tanh(actual[0] / 2) - np.tanh(expected[0] / 2)).max() / 2),  # of the sigmoids
            "boxes": float((np.abs(actual_boxes - expected_boxes) / extents).max()),
        }

    @cached_property
    def _graph_file(self) -> GraphFile | None:
        path = self.bundle.path / GRAPH_FILE
        if not (graph_file := read_graph_file(path, _get_graph_key(self.bundle)) if self._uses_graph_file else None):
            require_graph_export(self.bundle, GRAPH_FILE)
        return graph_file

    def _create_float_module(self) -> "nn.Module":
        from yonod_ros.modeling.dense import ChannelsLastInput

        network = load_weights(self.bundle, build_dense_network)
        network.fix_input_size(self.size)
        return ChannelsLastInput(network)

    def _create_reference_inputs(self) -> list[np.ndarray]:
        # They are stored, so that a change of the encoder or of a library does not change them.
        width, height = self.bundle.spec.input_size
        if self._graph_file:
            images = np.frombuffer(self._graph_file.blobs["images"], np.uint8).reshape(-1, height, width, 3)
        else:
            images = _encode_reference_images(self.bundle.spec)
        return self._split_batches(images[:, np.arange(self.size[1]) % height][:, :, np.arange(self.size[0]) % width])

    def _split_batches(self, rows: np.ndarray) -> list[np.ndarray]:
        starts = range(0, len(rows), self.batch_size)
        return [rows.take(range(start, start + self.batch_size), 0, mode="wrap") for start in starts]


def save_graph_file(bundle: Bundle) -> None:
    """Write the graph of the dense `bundle`, and PyTorch's outputs at each input size, into its directory."""
    arrays: dict[str, np.ndarray] = {}
    graphs = {size: _export_dense_graph(bundle, size) for size in list_input_sizes(bundle.spec.input_size)}
    blobs = {"graph": graphs[bundle.spec.input_size], "images": _encode_reference_images(bundle.spec).tobytes()}
    for size, graph in graphs.items():
        if graph != blobs["graph"]:
            blobs[f"{format_size(size)} graph"] = graph
        outputs = DenseExportTarget(bundle, size=size, uses_graph_file=False).load_reference_outputs()
        logits, boxes = map(np.concatenate, zip(*outputs, strict=True))
        arrays |= {f"{format_size(size)} logits": logits, f"{format_size(size)} boxes": boxes}
    write_graph_file(bundle.path / GRAPH_FILE, GraphFile(blobs, arrays), _get_graph_key(bundle))


def save_graph_after_training(directory: Path) -> None:
    """As `save_graph_file` for the bundle in `directory`, if that is dense. A failure must not cost the weights."""
    try:
        if (bundle := read_bundle(directory)).spec.architecture.kind is ArchitectureType.DENSE:
            save_graph_file(bundle)
    except Exception as error:  # the exporters have their own exception types
        logger.warning("the model will need torch to run, since its graph is not exported: %s", summarize_error(error))


def _get_graph_key(bundle: Bundle) -> str:
    """The labels' names and the threshold may be edited. This text is a stored format."""
    spec, architecture = bundle.spec, bundle.spec.architecture
    networks = f"{architecture.backbone} {architecture.width} {architecture.partner} {architecture.partner_width}"
    return f"{bundle.file_digest} {networks} {format_size(spec.input_size)} {len(spec.labels)}"


def _encode_reference_images(spec: ModelSpec) -> np.ndarray:
    encoder, frame = Encoder(spec.recipe, spec.input_size), load_reference_frame()
    return np.concatenate([encoder.encode_frame(frame, modality)[0] for modality in spec.modalities])


def _export_dense_graph(bundle: Bundle, size: Size) -> bytes:
    """Return the graph for any weights, class count and batch size, at `size`. For most backbones it fits any size."""
    from yonod_ros.inference.graph_export import export_graph
    from yonod_ros.modeling.dense import ChannelsLastInput

    module = ChannelsLastInput(load_weights(bundle, build_dense_network)).requires_grad_(False)
    versions = [importlib.metadata.version(name) for name in ("torch", "timm", "openvino")]
    key = f"{bundle.spec.architecture!r} {versions} {compute_source_digest('modeling', 'inference/graph_export.py')}"

    def export_axes(example_size: Size, axes: Sequence[int]) -> bytes:
        example = np.zeros((2, *example_size[::-1], 3), np.uint8)
        entry_name = format_entry_name("graph", f"{key} {example_size} {axes}")
        return load_or_build(entry_name, lambda: export_graph(module, [example], "network.", axes))

    # TensorFlow's padding, as in timm's Conv2dSame, makes the export of symbolic sizes take many minutes.
    if not any(type(layer).__name__.endswith("Same") for layer in module.modules()):
        with contextlib.suppress(Exception):  # the exporters have their own exception types
            return export_axes(EXAMPLE_SIZE, (0, 1, 2))
    return export_axes(size, (0,))
