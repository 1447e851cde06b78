"""The training loop. Running it again with the same config resumes from its checkpoint."""

import contextlib
import dataclasses
import math
import threading
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from yonod_ros.core.errors import InputError
from yonod_ros.core.model_spec import ModelSpec
from yonod_ros.core.resources import expand_user_path
from yonod_ros.core.stop_signals import defer_stop_signals
from yonod_ros.data.datasets.dataset import Dataset
from yonod_ros.inference.architectures import get_architecture
from yonod_ros.inference.dense_target import save_graph_after_training
from yonod_ros.training.checkpoints import Checkpoint, CheckpointManager
from yonod_ros.training.class_retention import create_class_retention
from yonod_ros.training.config import TrainConfig
from yonod_ros.training.data_loader import Batch, iterate_batches
from yonod_ros.training.datasets import open_datasets
from yonod_ros.training.distributed import DistributedContext, initialize_distributed
from yonod_ros.training.initialization import (
    create_auxiliary_heads,
    create_model_spec,
    initialize_network,
    list_available_inputs,
    open_start_bundle,
)
from yonod_ros.training.metrics_logger import MetricsLogger
from yonod_ros.training.mixed.augmentation import MixedBatch
from yonod_ros.training.mixed.batches import MixedBatchLoader
from yonod_ros.training.mixed.mixture import DatasetMixture
from yonod_ros.training.optimizer import LearningRateSchedule
from yonod_ros.training.training_dataset import TrainingDataset
from yonod_ros.training.training_step import DivergenceError, TrainingStep
from yonod_ros.training.validation import evaluate_bundle


def train_detector(config: TrainConfig) -> None:
    """Start or resume the run that `config` describes, alone or as one of torchrun's processes.

    Raises:
        KeyboardInterrupt: SIGINT or SIGTERM stopped the run. Its checkpoint has been written.
    """
    with initialize_distributed() as context:
        if config.batch_size % context.world_size:
            raise InputError(
                f"batch_size must be a multiple of the {context.world_size} processes, got {config.batch_size}"
            )
        try:
            Trainer(config, context).run_training()
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"the GPU is out of memory; lower batch_size ({config.batch_size}) or input_size"
            ) from error
        except DivergenceError as error:
            advice = "try a lower learning_rate or precision=float32, with out= set to a new directory"
            raise InputError(f"{error}; {advice}") from error


class Trainer:
    """One run of `config`. The constructor validates the config and the data, and writes nothing to `config.out`."""

    def __init__(self, config: TrainConfig, context: DistributedContext) -> None:
        self._config, self._context = config, context
        dataset, self._validation_dataset = open_datasets(config)
        self._checkpoints = CheckpointManager(expand_user_path(config.out), config, dataset.digest)
        checkpoint = self._checkpoints.load_checkpoint()
        self._spec, network = _create_model(config, dataset, checkpoint)
        validation = self._validation_dataset
        if validation is not None and not any(map(validation.list_indices_with, self._spec.modalities)):
            raise InputError(
                f"no frame of {validation.name} has the images for {', '.join(self._spec.modalities)}; "
                "validation=none disables validation"
            )

        self._samples: TrainingDataset | MixedBatchLoader
        if isinstance(dataset, DatasetMixture):
            self._samples = MixedBatchLoader(config, dataset, self._spec, context)
        else:
            self._samples = TrainingDataset(dataset, self._spec, config)
        step_count = config.steps or math.ceil(
            (config.epochs or 0) * self._samples.samples_per_epoch / config.batch_size
        )
        self._schedule = LearningRateSchedule(config, step_count)
        auxiliary_heads = create_auxiliary_heads(config, self._spec, network, dataset, context.device)
        supervised_labels = self._spec.labels if config.teacher else dataset.labels
        retention = create_class_retention(network, self._spec.labels, supervised_labels, context.device)
        self._training_step = TrainingStep(
            network, self._spec.architecture.kind, config, context, auxiliary_heads, retention
        )
        self._components = self._training_step.get_components() | {"schedule": self._schedule}
        if checkpoint:
            checkpoint.restore_components(self._components)

        input_names = ", ".join(list_available_inputs(config, dataset))
        dtype_name = str(self._training_step.dtype).removeprefix("torch.")
        self._print_status(f"{dataset.name}: {len(dataset)} frames, {len(dataset.labels)} classes, as {input_names}")
        self._print_status(f"{self._spec.architecture}; {context.world_size} x {context.device.type}, {dtype_name}")

    def run_training(self) -> None:
        """Train to the end of the schedule, and validate. See `train_detector` for signals."""
        context, schedule, checkpoints = self._context, self._schedule, self._checkpoints
        with checkpoints.lock_directory() if context.is_main_process else contextlib.nullcontext():
            context.synchronize_ranks()
            if len(set(context.gather_objects((checkpoints.has_lock_file, schedule.step)))) > 1:
                raise InputError(f"out={checkpoints.directory} must be the same directory on every machine")
            if schedule.step:
                self._print_status(
                    "The run is complete" if schedule.is_finished else f"Resuming at step {schedule.step}"
                )
            with contextlib.closing(MetricsLogger(checkpoints.directory, schedule, context.is_main_process)) as metrics:
                if not schedule.is_finished:
                    # This fills the caches, which neither counts against `minutes` nor defers a signal.
                    batches = self._iterate_batches(range(schedule.step, schedule.step_count))
                    with defer_stop_signals() as stop_requested:
                        self._run_steps(batches, metrics, stop_requested)
                elif context.is_main_process:
                    checkpoints.complete_bundle(self._spec, self._training_step.get_bundle_weights())
                if schedule.is_finished and context.is_main_process:
                    save_graph_after_training(checkpoints.directory)
                if schedule.is_finished:
                    self._validate_bundle(metrics)
        if not schedule.is_finished:
            self._print_status(f"Stopped and saved at step {schedule.step}; the same command resumes")
            raise KeyboardInterrupt
        self._print_status(f"The model is in {checkpoints.directory}")

    def _run_steps(
        self, batches: Iterator[Batch | MixedBatch], metrics: MetricsLogger, stop_requested: threading.Event
    ) -> None:
        """Train until the schedule ends or any process has `stop_requested`, and then save a checkpoint."""
        config, context, schedule = self._config, self._context, self._schedule
        start_time = time.monotonic() - schedule.elapsed_s
        for batch in batches:
            # Drop path and box sampling use torch's generator. Seeded by the step, it needs no saved state.
            torch.manual_seed(np.random.SeedSequence([config.seed, schedule.step, context.rank]).generate_state(1)[0])
            previous_progress, lr_multiplier = schedule.progress, schedule.lr_multiplier
            losses = self._training_step.train_on_batch(batch, lr_multiplier)
            # All processes use the main one's clock, so that they agree on the schedule.
            rank_states = context.gather_objects((time.monotonic() - start_time, stop_requested.is_set()))
            elapsed_times_s, stop_requests = zip(*rank_states, strict=True)
            schedule.step, schedule.elapsed_s = schedule.step + 1, elapsed_times_s[0]
            self._training_step.update_average(previous_progress, schedule.progress)
            metrics.log_step(losses, config.learning_rate * lr_multiplier)
            if schedule.is_finished or any(stop_requests):
                self._save_checkpoint(metrics)
                return
            is_validation_due = int(schedule.progress * config.validations) > int(
                previous_progress * config.validations
            )
            if is_validation_due and self._validation_dataset is not None:
                self._save_checkpoint(metrics)
                self._validate_bundle(metrics)
            elif schedule.step % config.checkpoint_every == 0:
                self._save_checkpoint(metrics)

    def _iterate_batches(self, steps: range) -> Iterator[Batch | MixedBatch]:
        if isinstance(self._samples, MixedBatchLoader):
            return self._samples.iterate_batches(steps)
        return iterate_batches(self._samples, steps, self._config.batch_size, self._config.workers, self._context)

    def _save_checkpoint(self, metrics: MetricsLogger) -> None:
        self._training_step.validate_weights()
        metrics.flush()
        if self._context.is_main_process:
            self._checkpoints.save_checkpoint(self._spec, self._components, self._training_step.get_bundle_weights())
        # Until the files are written, no process may read them, or exit: torchrun would terminate the main process.
        self._context.synchronize_ranks()

    def _validate_bundle(self, metrics: MetricsLogger) -> None:
        self._context.synchronize_ranks()  # the main process may still be completing the bundle
        if self._validation_dataset is not None:
            metrics.log_validation(
                evaluate_bundle(self._checkpoints.directory, self._validation_dataset, self._context)
            )

    def _print_status(self, text: str) -> None:
        if self._context.is_main_process:
            print(text, flush=True)


def _create_model(
    config: TrainConfig, dataset: Dataset | DatasetMixture, checkpoint: Checkpoint | None
) -> tuple[ModelSpec, nn.Module]:
    """Return the spec and the network. With a `checkpoint`, `config.start` is not opened: it may have changed."""
    torch.manual_seed(config.seed)
    if checkpoint:
        spec = dataclasses.replace(checkpoint.spec, score_threshold=config.score_threshold)
        return spec, get_architecture(spec).build_network(spec)
    start = open_start_bundle(config.start)
    spec = create_model_spec(config, dataset, start)
    return spec, initialize_network(config, spec, start)
