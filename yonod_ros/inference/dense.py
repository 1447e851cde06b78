"""Inference with the dense network, which is compiled whole."""

import time
from collections.abc import Collection, Sequence

from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import ModelSpec
from yonod_ros.encoding.arrays import Array, convert_to_numpy, get_operations
from yonod_ros.encoding.letterbox import select_other_input_size
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.dense_target import DenseExportTarget, build_dense_network, save_graph_file
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions, apply_nms
from yonod_ros.inference.predictor import Predictor, list_batch_sizes
from yonod_ros.inference.runtimes.base import Runtime


class DenseArchitecture:
    """A `DetectorArchitecture`."""

    has_fixed_input_size = True

    build_network = staticmethod(build_dense_network)

    save_graph = staticmethod(save_graph_file)

    def get_encoded_size(self, spec: ModelSpec) -> Size | None:
        return spec.input_size

    def list_export_targets(self, bundle: Bundle, frame_size: Size, camera_count: int) -> list[ExportTarget]:
        targets: list[ExportTarget] = [
            DenseExportTarget(bundle, batch_size) for batch_size in (1, *list_batch_sizes(camera_count))
        ]
        if other_size := select_other_input_size(bundle.spec.input_size, frame_size, allows_larger_input=False):
            targets.append(DenseExportTarget(bundle, size=other_size))
        return targets

    def create_predictor(self, bundle: Bundle, runtime: Runtime) -> Predictor:
        return DensePredictor(bundle, runtime)


class DensePredictor(Predictor):
    def __init__(self, bundle: Bundle, runtime: Runtime, input_size: Size | None = None) -> None:
        self.runtime, size = runtime, input_size or bundle.spec.input_size
        self.encoder = runtime.create_encoder(bundle.spec.recipe, size)
        self._bundle, self._input_size, self.supports_batches = bundle, size, runtime.supports_batches
        self.runners = {1: runtime.compile_target(DenseExportTarget(bundle, size=size))}  # by batch size

    @property
    def batch_sizes(self) -> Collection[int]:
        return self.runners.keys()

    def add_batch_size(self, batch_size: int) -> None:
        self.runners[batch_size] = self.runtime.compile_target(
            DenseExportTarget(self._bundle, batch_size, self._input_size)
        )

    def select_other_input_size(self, frame_size: Size, allows_larger_input: bool) -> Size | None:
        return select_other_input_size(self._input_size, frame_size, allows_larger_input)

    def create_for_input_size(self, input_size: Size) -> Predictor:
        return DensePredictor(self._bundle, self.runtime, input_size)

    def predict_batch(self, images: Sequence[Array], options: Sequence[PostprocessOptions]) -> list[DetectionArrays]:
        start_time = time.perf_counter()
        batch = images[0] if len(images) == 1 else get_operations(images[0]).concatenate(list(images))
        logits, boxes = map(convert_to_numpy, self.runners[len(images)](batch))
        self.network_time_s = time.perf_counter() - start_time
        return list(map(apply_nms, logits, boxes, options))
