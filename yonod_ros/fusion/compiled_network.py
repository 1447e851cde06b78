"""The fusion network on OpenVINO. It has some 150 small operations, on which eager PyTorch's overhead dominates."""

from collections.abc import Mapping

import numpy as np

from yonod_ros.fusion.tokens import CAPACITIES, FusionRunner, Tokens, create_empty_tokens
from yonod_ros.inference.bundle import FUSION_GRAPH_FILE, Bundle
from yonod_ros.inference.graph_file import read_graph_file, require_graph_export
from yonod_ros.inference.runtimes.openvino_graphs import bind_weights, deserialize_graph
from yonod_ros.inference.runtimes.openvino_runtime import compile_graph


def compile_for_openvino(bundle: Bundle, weights: Mapping[str, np.ndarray]) -> FusionRunner:
    """Return a runner of the fusion `weights` of `bundle`, for one thread. Its next call overwrites its outputs."""
    class_count = len(bundle.spec.labels)
    if (graph_file := read_graph_file(bundle.path / FUSION_GRAPH_FILE, str(class_count))) is None:
        require_graph_export(bundle, FUSION_GRAPH_FILE)
        from yonod_ros.fusion.torch_network import export_fusion_graphs

        graph_file = export_fusion_graphs(class_count)

    def compile_capacity(capacity: int) -> FusionRunner:
        shapes = [(1, *part.shape) for part in create_empty_tokens(capacity, class_count)]
        model = bind_weights(deserialize_graph(graph_file.blobs[str(capacity)]), weights, shapes, {})
        request = compile_graph(model, 1).create_infer_request()
        input_buffers, (logits, faces) = (
            [tensor.data[0] for tensor in tensors] for tensors in (request.input_tensors, request.output_tensors)
        )

        def run_network(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
            for buffer, part in zip(input_buffers, tokens, strict=True):
                buffer.fill(0)
                buffer[tuple(map(slice, part.shape))] = part
            request.infer(share_outputs=True)
            return logits[: len(tokens.classes)], faces[: len(tokens.classes)]

        return run_network

    runners = {capacity: compile_capacity(capacity) for capacity in CAPACITIES}
    return lambda tokens: next(
        run_network for capacity, run_network in runners.items() if capacity >= len(tokens.classes)
    )(tokens)
