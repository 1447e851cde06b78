from pathlib import Path

import numpy as np
import pytest

from test_support.commands import REPOSITORY_ROOT, load_script
from yonod_ros import InputError, Settings


def test_settings_convert_values_as_users_type_them():
    actual = Settings(
        model=Path("runs/mine"),
        modality=" DHS",
        dwell_time=2,
        score_threshold="1e-1",
        threads=2.0,
        classes="bed, chair",
        up=[0, -1, 0],
        rgb_intrinsics=np.array([500, 500, 320, 240], np.float32),
        rgb_enabled="False",
    )
    assert actual.get_overrides() == {
        "model": "runs/mine",
        "modality": "dhs",
        "dwell_time": 2.0,
        "score_threshold": 0.1,
        "threads": 2,
        "classes": ("bed", "chair"),
        "up": (0.0, -1.0, 0.0),
        "rgb_intrinsics": (500.0, 500.0, 320.0, 240.0),
        "rgb_enabled": False,
    }
    assert {type(value) for value in (actual.dwell_time, *actual.up, *actual.rgb_intrinsics)} == {float}
    assert Settings(classes=[""], up="") == Settings()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"modality": "dsh"}, "did you mean 'dhs'"),
        ({"modalty": "dhs"}, "did you mean 'modality'"),
        ({"score_threshold": 2}, "score_threshold must be from -1 to 1, got 2"),
        ({"dwell_time": float("nan")}, "dwell_time must be a finite number, got nan"),
        ({"dwell_time": True}, "dwell_time must be a finite number"),
        ({"threads": 1.5}, "threads must be an integer, got 1.5"),
        ({"rgb_enabled": 0}, "rgb_enabled must be true or false, got 0"),
        ({"dark_luma": 90}, "must not be above light_luma"),
        ({"up": [0, 0, 0]}, "not all zero"),
        ({"up_source": "parameter"}, "up is not set"),
        ({"depth_intrinsics": [500, 500]}, "fx, fy, cx, cy"),
        ({"night_hours": "25:00-06:00"}, "must look like"),
        ({"classes": [1]}, r"classes\[0\] must be a string, got 1"),
    ],
)
def test_settings_error_names_invalid_value(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Settings().apply_overrides(overrides)


def test_documented_parameter_table_matches_settings():
    page = (REPOSITORY_ROOT / "docs/interface.md").read_text(encoding="utf-8")
    assert load_script("parameter_table")["format_table"]() in page, "run `make docs`"
