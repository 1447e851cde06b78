"""The parts of learned fusion that need torch: training's access to a bundle, and the export of the graph."""

from pathlib import Path

import numpy as np
import torch

from yonod_ros.core.cache import format_entry_name, load_or_build
from yonod_ros.core.errors import InputError, summarize_error
from yonod_ros.core.outputs import write_atomically
from yonod_ros.core.resources import compute_source_digest
from yonod_ros.fusion.fusion_file import FUSION_FORMAT_VERSION, read_fusion_weights
from yonod_ros.fusion.network import FusionNetwork
from yonod_ros.fusion.tokens import CAPACITIES, FusionRunner, Tokens, create_empty_tokens
from yonod_ros.inference.bundle import FUSION_FILE, FUSION_GRAPH_FILE, Bundle
from yonod_ros.inference.graph_file import GraphFile, write_graph_file
from yonod_ros.inference.weight_integrity import serialize_weights


def create_torch_runner(network: FusionNetwork) -> FusionRunner:
    @torch.inference_mode()
    def run_network(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        [logits], [faces] = network.eval()(*(torch.from_numpy(part[None]) for part in tokens))
        return logits.numpy(), faces.numpy()

    return run_network


def read_fusion_network(bundle: Bundle) -> FusionNetwork | None:
    """Return None if `bundle` has no fusion network, or one for other weights, as after further training."""
    if (weights := read_fusion_weights(bundle)) is None:
        return None
    network = FusionNetwork(len(bundle.spec.labels))
    try:
        network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise InputError(f"{bundle.path / FUSION_FILE}: damaged weights ({summarize_error(error)})") from error
    return network


def save_fusion_network(directory: Path, network: FusionNetwork, bundle: Bundle) -> None:
    metadata = {"format_version": FUSION_FORMAT_VERSION, "weights_sha256": bundle.file_digest}
    with write_atomically(directory / FUSION_FILE) as temporary_path:
        temporary_path.write_bytes(serialize_weights(network.state_dict(), metadata))
    save_fusion_graph(directory, len(bundle.spec.labels))


def save_fusion_graph(directory: Path, class_count: int) -> None:
    write_graph_file(directory / FUSION_GRAPH_FILE, export_fusion_graphs(class_count), str(class_count))


def export_fusion_graphs(class_count: int) -> GraphFile:
    """Return a graph for each capacity, for any weights."""
    from yonod_ros.inference.graph_export import export_graph
    from yonod_ros.inference.runtimes.openvino_runtime import OPENVINO_PLATFORM

    source_digest = compute_source_digest("fusion/network.py", "fusion/tokens.py", "inference/graph_export.py")

    def export_capacity(capacity: int) -> bytes:
        examples = [part[None] for part in create_empty_tokens(capacity, class_count)]
        return load_or_build(
            format_entry_name("fusion", f"{class_count} {capacity} {OPENVINO_PLATFORM} {source_digest}"),
            lambda: export_graph(FusionNetwork(class_count).eval(), examples, ""),
        )

    return GraphFile({str(capacity): export_capacity(capacity) for capacity in CAPACITIES}, {})
