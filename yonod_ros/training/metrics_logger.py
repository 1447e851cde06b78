"""A run's progress bar, printed validation scores and TensorBoard logs."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from yonod_ros.evaluation.metrics import IOU_STEPS
from yonod_ros.evaluation.tables import format_cell, select_headline_group
from yonod_ros.training.optimizer import LearningRateSchedule

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

logger = logging.getLogger(__name__)

LOG_DIRECTORY_NAME = "logs"
LOG_INTERVAL_STEPS = 20


class MetricsLogger:
    """Reports the run in `directory` at the current step of `schedule`. It is silent unless `is_enabled`."""

    def __init__(self, directory: Path, schedule: LearningRateSchedule, is_enabled: bool) -> None:
        self._schedule = schedule
        self._is_enabled = is_enabled
        self._pending_losses: dict[str, list[float]] = defaultdict(list)
        self._writer = _open_summary_writer(directory / LOG_DIRECTORY_NAME, schedule.step) if is_enabled else None
        self._progress_bar = tqdm(
            initial=schedule.step,
            total=schedule.step_count,
            unit="step",
            mininterval=2,
            smoothing=0.02,
            disable=not is_enabled,
        )

    def log_step(self, losses: Mapping[str, float], learning_rate: float) -> None:
        """Record the step that has just ended. `losses` are written as means over `LOG_INTERVAL_STEPS`."""
        schedule = self._schedule
        for name, value in {**losses, "total": sum(losses.values())}.items():
            self._pending_losses[name].append(value)
        if schedule.step % LOG_INTERVAL_STEPS == 0 or schedule.is_finished:
            means = {f"loss/{name}": fmean(values) for name, values in self._pending_losses.items()}
            self._pending_losses.clear()
            self._write_scalars(means | {"learning_rate": learning_rate})
            self._progress_bar.set_postfix(loss=f"{means['loss/total']:.3f}", refresh=False)
        self._progress_bar.total = round(schedule.step / schedule.progress)  # a time budget may end the run sooner
        self._progress_bar.update()

    def log_validation(self, groups_by_modality: Mapping[str, Mapping[str, Any]]) -> None:
        """Record and print the scores that `evaluate_bundle` returned."""
        summaries = []
        for modality, groups in groups_by_modality.items():
            for group, scores in groups.items():
                self._write_scalars({f"{metric} {group}/{modality}": scores[metric] for metric in IOU_STEPS})
            headline_group = select_headline_group(groups)
            summaries.append(f"{modality} {format_cell(groups, headline_group)} ({headline_group})")
        if self._is_enabled:
            self._progress_bar.write(f"Step {self._schedule.step}, mAP50: {', '.join(summaries)}")

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()

    def close(self) -> None:
        self._progress_bar.close()
        if self._writer:
            self._writer.close()

    def _write_scalars(self, values_by_tag: Mapping[str, float]) -> None:
        if self._writer:
            for tag, value in values_by_tag.items():
                self._writer.add_scalar(tag, value, self._schedule.step)


def _open_summary_writer(directory: Path, step: int) -> "SummaryWriter | None":
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        logger.warning("tensorboard is not installed, so no logs are written")
        return None
    return SummaryWriter(str(directory), purge_step=step + 1)  # hides what was logged after the checkpoint
