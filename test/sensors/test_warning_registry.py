"""Deduplication of a camera's warnings."""

import pytest

from yonod_ros.sensors.warning_registry import TTL_S, WarningRegistry


def test_warning_is_logged_once_when_only_measurements_change(caplog):
    registry = WarningRegistry("front: ")
    for skew in (0.1, 0.25, -3):
        registry.add_warning("no pair", f"color is ahead by {skew} s")
    assert caplog.messages == ["front: no pair: color is ahead by 0.1 s"]
    assert registry.list_current() == ["no pair: color is ahead by -3 s"]


@pytest.mark.parametrize(
    "warnings",
    [
        [("peer /wall1 is ignored", "it is silent"), ("peer /wall2 is ignored", "it is silent")],
        [("TF", "no transform from 'camera1'"), ("TF", "no transform from 'camera2'")],
        [("depth", "no message on /camera1/info"), ("depth", "no message on /camera2/info")],
    ],
)
def test_names_that_differ_in_a_digit_are_logged_separately(warnings):
    registry = WarningRegistry()
    for subject, detail in warnings:
        registry.add_warning(subject, detail)
    assert registry.logged_messages == [f"{subject}: {detail}" for subject, detail in warnings]


def test_warning_expires_from_diagnostics():
    registry = WarningRegistry()
    registry.add_warning("depth", "not calibrated")
    registry.set_time(TTL_S + 0.1)
    assert (registry.list_current(), registry.logged_messages) == ([], ["depth: not calibrated"])
