"""Inference with Mask R-CNN. The runtime compiles the backbone and the FPN; RoIAlign and the heads stay in PyTorch."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from yonod_ros.core.errors import InputError, summarize_error
from yonod_ros.core.frame import DEFAULT_IMAGE_SIZE, Modality, get_image_size
from yonod_ros.core.geometry.camera import Size
from yonod_ros.core.model_spec import IMAGENET_MEAN, IMAGENET_STD, ModelSpec
from yonod_ros.encoding.encoder import Encoder, convert_to_array
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.networks import load_weights
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions
from yonod_ros.inference.predictor import Predictor
from yonod_ros.inference.reference_frame import load_reference_frame
from yonod_ros.inference.runtimes.base import Runtime
from yonod_ros.inference.torch_calls import enter_inference_mode, run_on_tensor
from yonod_ros.modeling.mask_rcnn.resizing import (
    compute_padded_length,
    compute_resized_size,
    paste_masks,
    resize_keep_ratio,
)

if TYPE_CHECKING:
    from yonod_ros.modeling.mask_rcnn.network import MaskRcnn

BACKBONE_CACHE_SIZE = 4
VERIFIED_FEATURE_COUNT = 20_000


class MaskRcnnArchitecture:
    """A `DetectorArchitecture`. Frames are encoded at their own size, and then resized as mmdet does."""

    has_fixed_input_size = False

    @staticmethod
    def build_network(spec: ModelSpec, pretrained_backbone: bool = False) -> "MaskRcnn":
        from yonod_ros.modeling.mask_rcnn.network import MaskRcnn  # torchvision takes seconds to import

        return MaskRcnn(spec.architecture, len(spec.labels), spec.masks, pretrained_backbone)

    def get_encoded_size(self, spec: ModelSpec) -> Size | None:
        return None

    def list_export_targets(self, bundle: Bundle, frame_size: Size, camera_count: int) -> list[ExportTarget]:
        # The predictor starts with the default size, whichever frames then arrive.
        sizes = dict.fromkeys(_compute_input_size(bundle.spec, size) for size in (frame_size, DEFAULT_IMAGE_SIZE))
        return [BackboneExportTarget(bundle, size) for size in sizes]

    def save_graph(self, bundle: Bundle) -> None:
        """Its heads need torch."""

    def create_predictor(self, bundle: Bundle, runtime: Runtime) -> Predictor:
        return MaskRcnnPredictor(bundle, runtime)


class MaskRcnnPredictor(Predictor):
    """It compiles the backbone for each input shape when that first occurs."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        from yonod_ros.modeling.mask_rcnn.cpu_optimization import optimize_for_cpu
        from yonod_ros.modeling.mask_rcnn.network import BackboneWithFpn

        self.runtime = runtime
        self.encoder = Encoder(bundle.spec.recipe)  # on the host, where the image is resized
        self._size_limits = bundle.spec.input_size
        self._network = load_weights(bundle, MaskRcnnArchitecture.build_network).to(runtime.device)
        if runtime.device == "cpu":
            optimize_for_cpu(self._network)
        eager_backbone = BackboneWithFpn(self._network)

        @functools.lru_cache(maxsize=BACKBONE_CACHE_SIZE)
        def compile_backbone(size: Size) -> Callable[[Tensor], Sequence[Tensor]] | Exception:
            if runtime.is_reference:
                return eager_backbone
            try:
                return functools.partial(run_on_tensor, runtime.compile_target(BackboneExportTarget(bundle, size)))
            except Exception as error:  # cached, or every frame would restart the build
                return error

        self._compile_backbone = compile_backbone
        if isinstance(error := compile_backbone(_compute_input_size(bundle.spec, DEFAULT_IMAGE_SIZE)), Exception):
            raise error

    def predict_batch(
        self, images: Sequence[np.ndarray], options: Sequence[PostprocessOptions]
    ) -> list[DetectionArrays]:
        start_time = time.perf_counter()
        with enter_inference_mode(self.runtime.thread_count):
            detections = list(map(self._predict_image, images, options))
        self.network_time_s = time.perf_counter() - start_time
        return detections

    def _predict_image(self, image: np.ndarray, options: PostprocessOptions) -> DetectionArrays:
        from yonod_ros.modeling.mask_rcnn.network import index_feature_maps

        network, device = self._network, self.runtime.device
        resized, factors = resize_keep_ratio(convert_to_array(image), self._size_limits)
        batch = torch.from_numpy(resized).to(device).permute(2, 0, 1)[None]
        padded = network.normalize_images(batch, [get_image_size(resized)])
        height, width = padded.tensors.shape[2:]
        if isinstance(backbone := self._compile_backbone((width, height)), Exception):
            raise InputError(f"{self.runtime} cannot be used at {width}x{height}: {summarize_error(backbone)}")
        features = index_feature_maps(backbone(padded.tensors))
        classes, scores, boxes = (tensor.cpu().numpy() for tensor in network.detect_objects(features, padded))
        keep_mask = options.compute_keep_mask(classes, scores)
        classes, scores, boxes = classes[keep_mask], scores[keep_mask], boxes[keep_mask]
        source_boxes = options.letterbox.map_boxes_to_source(boxes / factors)
        if network.masks is None or not options.with_masks:
            return DetectionArrays(classes, scores, source_boxes)
        probabilities = network.masks(features, *(torch.from_numpy(array).to(device) for array in (boxes, classes)))
        masks = paste_masks(probabilities.cpu().numpy(), source_boxes, options.letterbox.source_size)
        return DetectionArrays(classes, scores, source_boxes, masks)


class BackboneExportTarget(ExportTarget):
    """From (1, 3, H, W) normalized floats to the feature pyramid."""

    output_names = ("stride_4", "stride_8", "stride_16", "stride_32", "stride_64")

    def sample_outputs(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [output.ravel()[:: output.size // VERIFIED_FEATURE_COUNT | 1] for output in outputs]

    def _create_float_module(self) -> nn.Module:
        from yonod_ros.modeling.mask_rcnn.network import BackboneWithFpn

        return BackboneWithFpn(load_weights(self.bundle, MaskRcnnArchitecture.build_network))

    def _create_reference_inputs(self) -> list[np.ndarray]:
        modalities = self.bundle.spec.modalities
        image, _ = Encoder(self.bundle.spec.recipe, self.size).encode_frame(
            load_reference_frame(), Modality.CPPM if Modality.CPPM in modalities else modalities[0]
        )
        return [np.ascontiguousarray(((image - IMAGENET_MEAN) / IMAGENET_STD).transpose(0, 3, 1, 2), np.float32)]


def _compute_input_size(spec: ModelSpec, frame_size: Size) -> Size:
    width, height = map(compute_padded_length, compute_resized_size(frame_size, spec.input_size))
    return width, height
