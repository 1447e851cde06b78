"""Fine-tuning on one robot's rooms, with measures against forgetting all others."""

import torch
from torch import Tensor
from tqdm import tqdm

from yonod_ros.core.errors import InputError
from yonod_ros.core.frame import Modality
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.inference.architectures import load_network
from yonod_ros.inference.bundle import Bundle
from yonod_ros.modeling.dense import DenseDetector
from yonod_ros.training.config import OptimizerConfig, SamplingConfig
from yonod_ros.training.data_loader import iterate_batches
from yonod_ros.training.distributed import initialize_distributed
from yonod_ros.training.input_types import TrainingInput
from yonod_ros.training.optimizer import LearningRateSchedule
from yonod_ros.training.training_dataset import TrainingDataset
from yonod_ros.training.training_step import TrainingStep

MODALITY_CYCLE = (Modality.DHS, Modality.CPPM, Modality.DHS, Modality.RGB)
OPTIMIZER_CONFIG = OptimizerConfig(learning_rate=2e-4, weight_decay=0, averaged_share=0, backbone_rate_factor=1)
BATCH_SIZE = 8
SIMULATED_FRACTION = 0.1
INTERPOLATION_WEIGHT = 0.5  # of the fine-tuned weights, against the original ones


def fine_tune_weights(bundle: Bundle, dataset: Dataset, step_count: int) -> dict[str, Tensor]:
    """Train the dense model `bundle` on `dataset` for `step_count` steps, and return its new weights.

    Only the feature extractor trains. The heads and the batch normalization statistics are frozen, and the result is
    interpolated with the original weights.
    """
    spec, network = bundle.spec, load_network(bundle)
    assert isinstance(network, DenseDetector)
    original_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    for member in network.get_ensemble_members():
        member.classify.requires_grad_(False)
        member.locate.requires_grad_(False)
    inputs = tuple(TrainingInput(modality.value) for modality in MODALITY_CYCLE if modality in spec.modalities)
    samples = TrainingDataset(dataset, spec, SamplingConfig(inputs=inputs, simulated_share=SIMULATED_FRACTION))
    schedule = LearningRateSchedule(OPTIMIZER_CONFIG, step_count)
    with initialize_distributed() as context:
        training_step = TrainingStep(network, spec.architecture.kind, OPTIMIZER_CONFIG, context)
        network.eval()
        batches = iterate_batches(samples, range(step_count), BATCH_SIZE, None, context)
        try:
            for batch in tqdm(batches, "training", step_count, unit="step", disable=None):
                training_step.train_on_batch(batch, schedule.lr_multiplier)
                schedule.step += 1
        except torch.OutOfMemoryError as error:
            raise InputError("the GPU is out of memory; an empty CUDA_VISIBLE_DEVICES uses the CPU") from error
    training_step.validate_weights()
    weights = training_step.get_bundle_weights()
    for name, tensor in weights.items():
        if tensor.is_floating_point():
            weights[name] = torch.lerp(original_weights[name], tensor.cpu(), INTERPOLATION_WEIGHT)
    return weights
