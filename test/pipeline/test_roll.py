"""The angle by which an image is turned."""

import math

import pytest

from yonod_ros.pipeline.roll import select_quarter_turn, select_roll_degrees


def create_up(roll_deg, pitch_deg=10):
    roll, pitch = math.radians(roll_deg), math.radians(pitch_deg)
    return math.cos(pitch) * math.sin(roll), -math.cos(pitch) * math.cos(roll), -math.sin(pitch)


@pytest.mark.parametrize(
    ("roll_deg", "expected"), [(0, 0), (-15, 0), (80, 90), (-176, 180), (-100, 270), (30, 20), (60, 70), (-40, 330)]
)
def test_roll_is_quarter_turn_unless_far_from_one(roll_deg, expected):
    assert select_roll_degrees(create_up(roll_deg)) == expected


def test_roll_is_held_while_camera_looks_straight_down_or_up_is_unknown():
    assert select_roll_degrees(create_up(170, pitch_deg=85), 90) == 90
    assert select_roll_degrees(None, 180) == 180
    assert select_quarter_turn(create_up(170, pitch_deg=85)) == 0


def test_resampling_has_hysteresis():
    assert [select_roll_degrees(create_up(18), previous_deg) for previous_deg in (0, 10)] == [0, 10]
