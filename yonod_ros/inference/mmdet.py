"""Runs any mmdetection model in mmdet itself. It is the reference for the paper's model."""

import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from yonod_ros.core.errors import InputError, summarize_error
from yonod_ros.core.model_spec import MAX_DETECTION_COUNT
from yonod_ros.encoding.encoder import Encoder, convert_to_array
from yonod_ros.inference.bundle import Bundle
from yonod_ros.inference.mmdet_checkpoint import MmdetCheckpoint
from yonod_ros.inference.postprocessing import DetectionArrays, PostprocessOptions
from yonod_ros.inference.predictor import Predictor
from yonod_ros.inference.runtimes.base import Precision, Runtime
from yonod_ros.inference.torch_calls import enter_inference_mode


class _MmdetRuntime(Runtime):
    name = "mmdet"


class MmdetPredictor(Predictor):
    def __init__(self, checkpoint: Bundle, config: Path, thread_count: int) -> None:
        """This executes `config`, which is Python."""
        if not isinstance(checkpoint, MmdetCheckpoint):
            raise InputError(f"mmdet_config is set, so model must be an mmdetection checkpoint, not {checkpoint.name}")
        if not config.is_file():
            raise InputError(f"{config}: no such file")
        try:
            from mmdet import apis
        except (ImportError, AssertionError) as error:  # it asserts the version of mmcv
            raise InputError(f"mmdet_config needs mmdet 3, which cannot be imported: {error}") from error
        self.runtime = _MmdetRuntime(Precision.FP32, thread_count)
        self.encoder = Encoder(checkpoint.spec.recipe)
        self._infer = apis.inference_detector
        try:
            # It warns that it got no checkpoint. Its own loader would run code from one.
            with warnings.catch_warnings(record=True):
                self._model = apis.init_detector(str(config), device="cuda" if torch.cuda.is_available() else "cpu")
        except Exception as error:  # a config can raise anything
            raise InputError(f"{config}: mmdet cannot make a model from it: {error!r}") from error
        try:
            # mmdet's modules tell old names from new by the versions that a state_dict carries, so keep the model's.
            state = self._model.state_dict()
            if mismatched_keys := state.keys() ^ checkpoint.state_dict.keys():
                raise RuntimeError(f"only one of them has {min(mismatched_keys)}")
            state.update(checkpoint.state_dict)
            self._model.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(f"{checkpoint.path} does not fit {config}: {summarize_error(error)}") from error

    def predict_batch(
        self, images: Sequence[np.ndarray], options: Sequence[PostprocessOptions]
    ) -> list[DetectionArrays]:
        with enter_inference_mode(self.runtime.thread_count):
            return list(map(self._predict_image, images, options))

    def _predict_image(self, image: np.ndarray, options: PostprocessOptions) -> DetectionArrays:
        bgr = np.ascontiguousarray(convert_to_array(image)[..., ::-1])
        start_time = time.perf_counter()
        instances = self._infer(self._model, bgr).pred_instances.cpu().numpy()
        self.network_time_s = time.perf_counter() - start_time
        order = np.argsort(-instances.scores, kind="stable")
        keep_indices = order[options.compute_keep_mask(instances.labels[order], instances.scores[order])][
            :MAX_DETECTION_COUNT
        ]
        masks = instances.masks[keep_indices] if "masks" in instances and options.with_masks else None
        return DetectionArrays(
            instances.labels[keep_indices],
            instances.scores[keep_indices],
            options.letterbox.map_boxes_to_source(instances.bboxes[keep_indices]),
            masks,
        )
