"""One optimization step, and the state that it changes. Training and adaptation share it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from yonod_ros.core.errors import InputError
from yonod_ros.core.model_spec import ArchitectureType
from yonod_ros.modeling.dense import DenseDetector
from yonod_ros.modeling.transformer import set_drop_path
from yonod_ros.training.checkpoints import Stateful
from yonod_ros.training.class_retention import ClassRetention, freeze_batch_statistics
from yonod_ros.training.config import OptimizerConfig
from yonod_ros.training.data_loader import Batch
from yonod_ros.training.distributed import DistributedContext
from yonod_ros.training.losses import LOSS_TYPES
from yonod_ros.training.mixed.augmentation import MixedBatch
from yonod_ros.training.optimizer import WeightAverage, create_optimizer, find_transformer_backbones, set_learning_rates
from yonod_ros.training.precision import avoid_slow_cpu_kernels, select_dtype


class DivergenceError(InputError):
    """A loss or a weight is not finite."""


class TrainingStep:
    """Trains `network` in place, on the device of `context`.

    Args:
        network: The detector. It is put in training mode.
        architecture_type: Selects the loss.
        config: The optimizer's settings.
        context: This process's rank and device.
        auxiliary_heads: One for each ensemble member of `network`, or none.
        retention: Keeps classes of a dense start model that the data does not annotate.
    """

    def __init__(
        self,
        network: nn.Module,
        architecture_type: ArchitectureType,
        config: OptimizerConfig,
        context: DistributedContext,
        auxiliary_heads: Sequence[nn.Module] = (),
        retention: ClassRetention | None = None,
    ) -> None:
        device = context.device
        self.dtype = select_dtype(config.precision, device)
        self._max_gradient_norm = config.max_gradient_norm
        self._network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._average = WeightAverage(network, config.averaged_share) if config.averaged_share else None
        avoid_slow_cpu_kernels(network, self.dtype, device)
        for backbone in find_transformer_backbones(network):
            set_drop_path(backbone, config.drop_path)
        self._retention = retention
        if retention:
            freeze_batch_statistics(network)
        if config.compile and isinstance(network, DenseDetector):
            for member in network.get_ensemble_members():
                member.extract_features = torch.compile(member.extract_features, dynamic=False)  # type: ignore[method-assign]
        self._auxiliary_heads = nn.ModuleList(auxiliary_heads).to(device)
        loss_module = LOSS_TYPES[architecture_type](network, self._auxiliary_heads, self.dtype, context, retention)
        self._optimizer = create_optimizer(
            loss_module, config, retention.compute_lr_factors(network) if retention else None
        )
        self._loss_module = context.wrap_module(loss_module)
        self._scaler = torch.GradScaler(device.type, enabled=self.dtype == torch.float16)

    def get_components(self) -> dict[str, Stateful]:
        """Return the objects whose state a checkpoint holds, by their key in its `states`."""
        components: dict[str, Stateful] = {
            "network": self._network,
            "optimizer": self._optimizer,
            "scaler": self._scaler,
        }
        if self._average:
            components["average"] = self._average.averaged_network
        if self._auxiliary_heads:
            components["guides"] = self._auxiliary_heads
        if self._retention:
            components["reference"] = self._retention.reference_network
        return components

    def get_bundle_weights(self) -> dict[str, Tensor]:
        """Return the weights for the bundle: their moving average, unless it is disabled."""
        return (self._average.averaged_network if self._average else self._network).state_dict()

    def train_on_batch(self, batch: Batch | MixedBatch, lr_multiplier: float) -> dict[str, float]:
        """Update the weights from `batch` at `lr_multiplier` times the base learning rates, and return the losses."""
        losses: dict[str, Tensor] = self._loss_module(batch)
        loss_vector = torch.stack(list(losses.values()))
        self._optimizer.zero_grad()
        self._scaler.scale(loss_vector.sum()).backward()
        loss_values = dict(zip(losses, loss_vector.tolist(), strict=True))
        for name, value in loss_values.items():
            if not math.isfinite(value):
                raise DivergenceError(f"training has diverged: the loss '{name}' is {value}")
        if self._max_gradient_norm:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._loss_module.parameters(), self._max_gradient_norm, foreach=True)
        set_learning_rates(self._optimizer, lr_multiplier)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        if self._retention:
            self._retention.restore_retained_classes(self._network)
        return loss_values

    def update_average(self, previous_progress: float, progress: float) -> None:
        """Update the moving average after a step that advanced the run from `previous_progress` to `progress`."""
        if self._average:
            self._average.update_weights(previous_progress, progress)

    def validate_weights(self) -> None:
        """Call it before saving: a loss can be finite while a normalization layer's statistics are not."""
        for name, tensor in self._network.state_dict().items():
            if not tensor.isfinite().all():
                raise DivergenceError(f"training has diverged: {name} is not finite")
