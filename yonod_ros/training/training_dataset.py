"""The sequence of training samples. Sample n depends only on the seed and on n, so a run can resume at any step."""

import functools
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import DEFAULT_IMAGE_SIZE, Frame
from yonod_ros.core.labels import normalize_label
from yonod_ros.core.model_spec import ModelSpec
from yonod_ros.data.datasets.dataset import MIN_BOX_PX, Dataset
from yonod_ros.data.simulation.random_rooms import render_training_view
from yonod_ros.encoding.encoder import Encoder, convert_to_array
from yonod_ros.encoding.letterbox import Letterbox
from yonod_ros.inference.architectures import get_architecture
from yonod_ros.modeling.mask_rcnn.resizing import resize_keep_ratio
from yonod_ros.training.augmentation.paper import apply_paper_augmentation
from yonod_ros.training.augmentation.robot import apply_robot_augmentation
from yonod_ros.training.augmentation.sample import AugmentationSample
from yonod_ros.training.auxiliary_heads import IGNORE_INDEX, TARGET_STRIDE
from yonod_ros.training.config import Augmentation, SamplingConfig
from yonod_ros.training.input_types import TrainingInput
from yonod_ros.training.instance_masks import get_label_image_path, read_instance_mask
from yonod_ros.training.teacher_features import compute_feature_indices

RARE_CLASS_FREQUENCY = 0.12  # a class in a smaller fraction of the frames makes those frames more probable
MAX_REPEAT_FACTOR = 2
MIN_VALID_DEPTH_FRACTION = 0.1  # of a box


class TrainingSample(NamedTuple):
    """An encoded image with N objects."""

    image: np.ndarray  # (H, W, 3) uint8
    boxes: np.ndarray  # (N, 4) x1, y1, x2, y2 in its pixels
    class_indices: np.ndarray  # (N,) into the model's labels
    # (2, H / 8, W / 8) int32. First the class index + 1, with 0 for the background, or IGNORE_INDEX throughout.
    # Then the row of the teacher's features, with 0 for none.
    auxiliary_targets: np.ndarray


class TrainingDataset(torch.utils.data.Dataset[TrainingSample | InputError]):
    """An unbounded sequence of frames of `dataset`, drawn and augmented by `config`, and encoded for `spec`."""

    def __init__(self, dataset: Dataset, spec: ModelSpec, config: SamplingConfig) -> None:
        self._dataset, self._spec, self._config = dataset, spec, config
        self._encoded_size = get_architecture(spec).get_encoded_size(spec)
        self._encoder = Encoder(spec.recipe, self._encoded_size)
        self._class_indices = {normalize_label(label): index for index, label in enumerate(spec.labels)}
        # A frame that lacks an image is used for the inputs that do not need it.
        self._inputs_by_frame = [
            [input_type for input_type in config.inputs if record.has_modality(input_type.modality)]
            for record in dataset.records
        ]
        self._epoch_items = [
            (frame_index, input_type)
            for frame_index, input_types in enumerate(self._inputs_by_frame)
            for input_type in input_types
        ]
        usable_mask = [bool(input_types) for input_types in self._inputs_by_frame]
        self._frame_probabilities = _compute_frame_probabilities(dataset, usable_mask)

    @property
    def samples_per_epoch(self) -> int:
        """An epoch has each frame once in each of its inputs."""
        return len(self._epoch_items)

    def __getitem__(self, sample_index: int) -> TrainingSample | InputError:
        rng = np.random.default_rng([self._config.seed, sample_index])
        try:
            sample, input_type = self._draw_sample(sample_index, rng)
            return self._prepare_sample(sample, input_type, rng)
        except InputError as error:  # raised in a loader's worker, it would reach the user as a traceback
            return error

    def _draw_sample(self, sample_index: int, rng: Generator) -> tuple[AugmentationSample, TrainingInput]:
        config = self._config
        if rng.random() < config.simulated_share:
            view = render_training_view(rng, self._encoded_size or DEFAULT_IMAGE_SIZE)
            input_type = config.inputs[sample_index % len(config.inputs)]
            return AugmentationSample(view.frame, view.boxes, view.labels), input_type
        if config.favour_rare_classes:
            frame_index = self._draw_frame_index(rng)
            input_types = self._inputs_by_frame[frame_index]
            input_type = input_types[sample_index % len(input_types)]
        else:
            epoch, position = divmod(sample_index, self.samples_per_epoch)
            permutation = _compute_epoch_permutation(self.samples_per_epoch, config.seed, epoch)
            frame_index, input_type = self._epoch_items[permutation[position]]
        return self._load_sample(frame_index), input_type

    def _draw_frame_index(self, rng: Generator) -> int:
        return int(rng.choice(len(self._dataset), p=self._frame_probabilities))

    def _draw_paste_source(self, rng: Generator) -> AugmentationSample:
        return self._load_sample(self._draw_frame_index(rng))

    def _load_sample(self, frame_index: int) -> AugmentationSample:
        record, labeled_frame = self._dataset.records[frame_index], self._dataset[frame_index]
        frame, instance_mask, feature_indices = labeled_frame.frame, None, None
        if self._config.label_images:
            instance_mask = read_instance_mask(get_label_image_path(record, self._config.label_images), labeled_frame)
        if self._config.feature_teacher and record.rgb:
            feature_indices = compute_feature_indices(frame_index, frame.size)
        return AugmentationSample(frame, labeled_frame.boxes, labeled_frame.labels, instance_mask, feature_indices)

    def _prepare_sample(self, sample: AugmentationSample, input_type: TrainingInput, rng: Generator) -> TrainingSample:
        """Augment and encode `sample`, and select the objects to train on."""
        spec, augmentation, modality = self._spec, self._config.augmentation, input_type.modality
        if augmentation is Augmentation.ROBOT:
            size = spec.input_size if spec.recipe.resize_first else sample.frame.size
            sample = apply_robot_augmentation(sample, size, modality, self._draw_paste_source, rng)
        create_mask = input_type.create_mask_factory(spec.recipe.patch, rng)
        encoded_image, letterbox = self._encoder.encode_frame(sample.frame, modality, create_mask)
        image, boxes = convert_to_array(encoded_image), letterbox.map_boxes_to_target(sample.boxes)
        if augmentation is Augmentation.PAPER:
            image, boxes = apply_paper_augmentation(image, boxes, spec.input_size, rng)
        elif self._encoded_size is None:  # the encoder has kept the frame's size
            image, box_factors = resize_keep_ratio(image, spec.input_size)
            boxes = boxes * box_factors

        class_indices = np.array(
            [self._class_indices.get(normalize_label(name), -1) for name in sample.labels], np.int64
        )
        keep_mask = (class_indices >= 0) & ((boxes[:, 2:] - boxes[:, :2]).min(1) >= MIN_BOX_PX)
        if augmentation is Augmentation.ROBOT and not modality.uses_rgb:
            for index in np.flatnonzero(keep_mask):
                keep_mask[index] = _has_valid_depth(sample.frame, sample.boxes[index])
        auxiliary_targets = _create_auxiliary_targets(sample, class_indices, letterbox)
        return TrainingSample(image, boxes[keep_mask], class_indices[keep_mask], auxiliary_targets)


def _create_auxiliary_targets(
    sample: AugmentationSample, class_indices: np.ndarray, letterbox: Letterbox
) -> np.ndarray:
    """`class_indices` has an entry for each object of `sample`, which is -1 if the model lacks its class."""
    (width, height), (content_width, content_height) = letterbox.target_size, letterbox.content_size
    pixel_targets = np.zeros((2, height, width), np.int32)
    for target, image in zip(pixel_targets, (sample.instance_mask, sample.teacher_feature_indices), strict=True):
        if image is not None:
            resized_image = cv2.resize(image, letterbox.content_size, interpolation=cv2.INTER_NEAREST)
            target[:content_height, :content_width] = resized_image
    cell_centers = slice(TARGET_STRIDE // 2, None, TARGET_STRIDE)
    targets = pixel_targets[:, cell_centers, cell_centers].copy()
    class_by_instance = np.append(0, class_indices + 1)
    targets[0] = IGNORE_INDEX if sample.instance_mask is None else class_by_instance[targets[0]]
    return targets


def _has_valid_depth(frame: Frame, box: np.ndarray) -> bool:
    """An object inside a hole is invisible in DHS, and its box would train the network to guess."""
    assert frame.depth is not None
    left, top, right, bottom = box.astype(int)
    return bool((frame.depth[top:bottom, left:right] > 0).mean() > MIN_VALID_DEPTH_FRACTION)


@functools.lru_cache(maxsize=2)
def _compute_epoch_permutation(sample_count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, sample_count]).permutation(sample_count)


def compute_repeat_factors(is_present: np.ndarray) -> np.ndarray:
    """Return LVIS's repeat factor for each row of (frames, classes) bool, capped so that few frames cannot dominate."""
    class_factors = np.sqrt(RARE_CLASS_FREQUENCY * len(is_present) / is_present.sum(0).clip(min=1))
    return (is_present * class_factors).max(1, initial=0).clip(1, MAX_REPEAT_FACTOR)


def _compute_frame_probabilities(dataset: Dataset, usable_mask: list[bool]) -> np.ndarray:
    label_sets = [{annotation.label for annotation in record.objects} for record in dataset.records]
    is_present = np.array([[label in labels for label in dataset.labels] for labels in label_sets])
    weights = compute_repeat_factors(is_present) * usable_mask
    return weights / weights.sum()
