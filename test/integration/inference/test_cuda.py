"""The CUDA code paths. The first tests need no GPU, and the others are skipped without one."""

import importlib.util

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from test_support.detections import assert_pipelines_agree
from test_support.mmdet_case import compute_differences, predict_arrays
from test_support.models import load_export_target
from yonod_ros import Frame, Modality, Pipeline
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.data.simulation.bedroom import render_bedroom_view
from yonod_ros.encoding.encoder import Encoder
from yonod_ros.inference.runtimes.base import Precision
from yonod_ros.inference.runtimes.cuda_graphs import TensorEncoder

ENCODING_CONFIGS = [EncodingConfig(2, 5, resize_first=True, shaded=True), EncodingConfig(fill_levels=2)]
IS_RTX = torch.cuda.is_available() and "RTX" in torch.cuda.get_device_name()  # TensorRT for RTX runs on no other
HAS_TENSORRT = importlib.util.find_spec("tensorrt") or (IS_RTX and importlib.util.find_spec("tensorrt_rtx"))
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
TENSORRT = pytest.param("tensorrt", marks=pytest.mark.skipif(not HAS_TENSORRT, reason="TensorRT is not installed"))


class HostAccessRecorder(TorchDispatchMode):
    """Records each operation that accesses host memory, which a CUDA graph cannot replay."""

    def __init__(self):
        super().__init__()
        self.operation_count, self.host_operations = 0, []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.operation_count += 1
        if any(torch.is_tensor(value) and value.is_cpu and value.ndim for value in tree_leaves((arguments, result))):
            self.host_operations.append(operation)
        return result


@pytest.mark.parametrize("encoding_config", ENCODING_CONFIGS)
@pytest.mark.parametrize("input_size", [(384, 288), (416, 320), (97, 64)])
def test_cuda_encoding_matches_opencv_encoding(bedroom_view, encoding_config, input_size):
    depth = bedroom_view.frame.depth.copy()
    depth[100:300, 150:420] = depth[::7, ::5] = 0
    frame = Frame(bedroom_view.frame.rgb, depth, bedroom_view.frame.intrinsics, bedroom_view.frame.up)
    actual, expected = (
        encoder.encode_frame(frame, Modality.CPPM)[0]
        for encoder in (TensorEncoder(encoding_config, input_size, "cpu"), Encoder(encoding_config, input_size))
    )
    assert (abs(actual.int().numpy() - expected) > 1).mean() < 0.002


@pytest.mark.parametrize("encoding_config", ENCODING_CONFIGS)
def test_encoding_uses_no_host_memory(encoding_config):
    """The meta device has no values, so anything that reads one raises."""
    inputs = [torch.empty(shape, device="meta") for shape in ((1, 480, 640), (1, 1, 384), (1, 288, 1), (1, 3))]
    with HostAccessRecorder() as recorder:
        image = Encoder(encoding_config).encode_depth((384, 288), *inputs)
    assert (image.shape, recorder.host_operations) == ((1, 288, 384, 3), [])


@pytest.mark.parametrize("model", ["yonod-s", "mask r-cnn"])
def test_networks_use_no_host_memory(model, small_mask_rcnn):
    export_target = load_export_target(model if model == "yonod-s" else small_mask_rcnn)
    module = export_target.create_module(Precision.FP16).to("meta")
    example = torch.from_numpy(export_target.reference_inputs[0]).to("meta")
    with HostAccessRecorder() as recorder:
        module(example)
    assert (recorder.operation_count > 100, recorder.host_operations) == (True, [])


def create_cpu_pipeline(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        return Pipeline(model=model, backend="torch")


@requires_gpu
@pytest.mark.parametrize("backend", ["torch", TENSORRT])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.02), ("fp16", 0.05)])
@pytest.mark.parametrize("model", ["yonod-n", "yonod-s"])
def test_gpu_detections_match_cpu(model, backend, precision, tolerance):
    pipeline = Pipeline(model=model, backend=backend, precision=precision)
    reference = create_cpu_pipeline(model)
    for view_index, size in (
        (20, (640, 480)),
        (30, (1280, 720)),
        (35, (640, 480)),
    ):  # buffers are reused, shapes change
        for modality in ("rgb", "dhs", "cppm"):
            assert_pipelines_agree(
                pipeline, reference, render_bedroom_view(view_index, size).frame, modality, tolerance
            )
    pipeline.detector.compile_batch_sizes(2)  # which checks its batches
    assert list(pipeline.detector.predictor.batch_sizes) == [1, 2]


@requires_gpu
@pytest.mark.parametrize("backend", ["torch", TENSORRT])
def test_gpu_mask_rcnn_with_compiled_backbone_matches_cpu(small_mask_rcnn, bedroom_view, backend):
    pipelines = (
        Pipeline(model=small_mask_rcnn, backend=backend, precision="fp16"),
        create_cpu_pipeline(small_mask_rcnn),
    )
    actual, expected = (predict_arrays(candidate, bedroom_view.frame, Modality.CPPM) for candidate in pipelines)
    assert (compute_differences(actual, expected)[:, 0] < 2).mean() > 0.7  # seeded weights give many near ties
