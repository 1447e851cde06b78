"""The learning rate schedule."""

import pytest

from yonod_ros.training.config import OptimizerConfig, load_config_values, parse_train_config
from yonod_ros.training.optimizer import LearningRateSchedule


def test_schedule_of_paper_config_warms_up_and_drops_after_epochs_27_and_33():
    config, epoch = parse_train_config(load_config_values("paper-cppm", ["dataset=data"])), 3999
    steps = (0, 999, 27 * epoch - 1, 27 * epoch, 33 * epoch - 1, 33 * epoch, 100 * epoch - 1)
    rates = [config.learning_rate * LearningRateSchedule(config, 100 * epoch, step).lr_multiplier for step in steps]
    assert rates == pytest.approx([1e-7, 1e-4, 1e-4, 1e-5, 1e-5, 1e-6, 1e-6])


def test_schedule_follows_time_budget_when_it_is_ahead_of_the_steps():
    config = OptimizerConfig(minutes=10)
    by_time, by_steps = LearningRateSchedule(config, 1000, 5, elapsed_s=450), LearningRateSchedule(config, 1000, 750)
    assert by_time.lr_multiplier == by_steps.lr_multiplier < 0.2
    assert LearningRateSchedule(config, 1000, 5, elapsed_s=601).progress == 1
