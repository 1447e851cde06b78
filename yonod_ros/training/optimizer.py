"""The AdamW optimizer, its learning rate schedule, and the exponential moving average (EMA) of the weights."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from yonod_ros.training.config import OptimizerConfig

BASE_RATE_KEY = "full_rate"  # of a parameter group, and so of a checkpoint: its learning rate at a multiplier of 1
POSITION_PARAMETER_NAMES = ("relative_position_bias_table", "pos_embed", "cls_token")
DEFAULT_WARMUP_FRACTION = 0.02  # of the run
INITIAL_LR_MULTIPLIER = 0.05
FINAL_LR_MULTIPLIER = 0.02
STEP_DECAY_FACTOR = 0.1


def create_optimizer(
    module: nn.Module, config: OptimizerConfig, lr_factors: Mapping[nn.Parameter, float] | None = None
) -> torch.optim.AdamW:
    """Return AdamW for `module`, which contains the network. Parameters whose learning rate is 0 are frozen.

    Normalization layers, biases and position embeddings have no weight decay. `lr_factors` further scales the
    learning rates of the parameters that it contains.
    """
    backbone_factors = _compute_backbone_lr_factors(module, config)
    parameter_groups: dict[tuple[float, bool], list[nn.Parameter]] = defaultdict(list)
    for name, parameter in module.named_parameters():
        lr_factor = backbone_factors.get(parameter, 1) * (lr_factors or {}).get(parameter, 1)
        if not lr_factor:
            parameter.requires_grad_(False)
        if parameter.requires_grad:
            has_weight_decay = parameter.ndim > 1 and not name.endswith(POSITION_PARAMETER_NAMES)
            parameter_groups[lr_factor, has_weight_decay].append(parameter)
    group_options = [
        {
            "params": parameters,
            BASE_RATE_KEY: config.learning_rate * lr_factor,
            "weight_decay": config.weight_decay if has_weight_decay else 0.0,
        }
        for (lr_factor, has_weight_decay), parameters in parameter_groups.items()
    ]
    return torch.optim.AdamW(group_options, fused=True)


def set_learning_rates(optimizer: torch.optim.Optimizer, lr_multiplier: float) -> None:
    """Set each parameter group of `optimizer`, from `create_optimizer`, to `lr_multiplier` times its base rate."""
    for group in optimizer.param_groups:
        group["lr"] = group[BASE_RATE_KEY] * lr_multiplier


def find_transformer_backbones(module: nn.Module) -> list[nn.Module]:
    """Return the backbones within `module` that are plain vision transformers."""
    return [
        child for name, child in module.named_modules() if name.endswith("backbone") and hasattr(child, "cls_token")
    ]


def _compute_backbone_lr_factors(module: nn.Module, config: OptimizerConfig) -> dict[nn.Parameter, float]:
    """DINOv2 forgets its pretraining at a convolutional network's learning rate, or at one rate for all its blocks."""
    parameters = module.named_parameters()
    factors = {parameter: config.backbone_rate_factor for name, parameter in parameters if ".backbone." in name}
    for backbone in find_transformer_backbones(module):
        blocks = list(backbone.get_submodule("blocks").children())
        depths = dict.fromkeys(backbone.parameters(), len(blocks))  # from the output; the embedding precedes all blocks
        for depth, block in enumerate(reversed(blocks)):
            depths |= dict.fromkeys(block.parameters(), depth)
        for parameter, depth in depths.items():
            factors[parameter] = config.transformer_rate_factor * config.layer_decay**depth
    return factors


@dataclass
class LearningRateSchedule:
    """A run's progress, and the learning rate there: a linear warmup, then cosine or step decay."""

    config: OptimizerConfig
    step_count: int
    step: int = 0  # the number of completed steps
    elapsed_s: float = 0.0

    @property
    def progress(self) -> float:
        """0 to 1, by steps or by the time budget, whichever is greater. A run that the budget ends still anneals."""
        time_progress = self.elapsed_s / (60 * self.config.minutes) if self.config.minutes else 0
        return min(max(self.step / self.step_count, time_progress), 1)

    @property
    def is_finished(self) -> bool:
        return self.progress == 1

    @property
    def lr_multiplier(self) -> float:
        """The factor on the base learning rates for the next step, 0 to 1."""
        config, progress = self.config, self.progress
        if config.warm_up_steps is not None:
            warmup_factor = min((self.step + 1) / max(config.warm_up_steps, 1), 1)
        else:
            warmup_factor = min(INITIAL_LR_MULTIPLIER + progress / DEFAULT_WARMUP_FRACTION, 1)
        if config.rate_drops:
            return warmup_factor * STEP_DECAY_FACTOR ** sum(progress >= milestone for milestone in config.rate_drops)
        cosine = (1 + math.cos(math.pi * progress)) / 2
        return warmup_factor * (FINAL_LR_MULTIPLIER + (1 - FINAL_LR_MULTIPLIER) * cosine)

    def state_dict(self) -> dict[str, float]:
        return {"step": self.step, "seconds": self.elapsed_s}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.step, self.elapsed_s = int(state["step"]), state["seconds"]


class WeightAverage:
    """An EMA of the weights and buffers of `network`.

    Its `time_constant` is a fraction of the run, however many steps a time budget allows.
    """

    def __init__(self, network: nn.Module, time_constant: float) -> None:
        self.averaged_network = copy.deepcopy(network)
        self._network, self._time_constant = network, time_constant

    def update_weights(self, previous_progress: float, progress: float) -> None:
        """Include the weights of the step that advanced the run from `previous_progress` to `progress` (0 to 1)."""
        decay = math.exp((previous_progress - progress) / self._time_constant) if previous_progress else 0.0
        get_ema_multi_avg_fn(decay)(
            _list_float_tensors(self.averaged_network), _list_float_tensors(self._network), None
        )


def _list_float_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
