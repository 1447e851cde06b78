"""The settings of a node with several cameras."""

import pytest

from yonod_ros import InputError, Settings
from yonod_ros.core.node_settings import NodeSettings


def test_camera_override_has_priority_except_over_privacy_switch():
    settings = NodeSettings(Settings()).apply_overrides({"cameras": "a, b", "b.modality": "DHS", "use_sim_time": True})
    settings = settings.apply_overrides({"modality": "rgb"})
    assert [camera_settings.modality for camera_settings in settings.get_settings_by_camera().values()] == [
        "rgb",
        "dhs",
    ]
    assert settings.apply_overrides({"b.modality": "Inherit"}).get_settings_by_camera()["b"].modality == "rgb"
    assert (
        not settings.apply_overrides({"a.rgb_enabled": True, "rgb_enabled": False})
        .get_settings_by_camera()["a"]
        .rgb_enabled
    )


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"cameras": "a, a"}, "unique names"),
        ({"cameras": "front left"}, "unique names"),
        ({"cameras": "a", "a.model": "yonod-s"}, "camera a: model is the same for all"),
        ({"cameras": "a", "a.modalty": "rgb"}, "did you mean 'modality'"),
        ({"cameras": "a", "a.dark_luma": 99}, "camera a: dark_luma"),
    ],
)
def test_invalid_camera_parameter_error_names_cause(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        NodeSettings(Settings()).apply_overrides(overrides)


def test_peers_are_normalized_to_namespaces():
    assert Settings(peers="/wall/, /wall/instances,door, /").peers == ("/wall", "door", "/")
    for overrides, expected_message in (
        ({"peers": "/my wall"}, "namespaces"),
        ({"peers": "a", "boxes_3d": False}, "boxes_3d"),
    ):
        with pytest.raises(InputError, match=expected_message):
            Settings(**overrides)
