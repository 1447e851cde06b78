"""Reading the node's parameter file without ROS."""

import pytest

from yonod_ros import InputError, Settings
from yonod_ros.core.parameter_file import read_parameter_file
from yonod_ros.core.resources import get_share_directory


@pytest.mark.parametrize(
    "text",
    [
        "yonod:\n  ros__parameters:\n    modality: dhs\n    use_sim_time: true\n",
        "\ufeff/robot/yonod:\r\n  ros__parameters:\r\n    modality: DHS  # é\r\n\r\n",
        "robot:\n  yonod: {ros__parameters: {modality: dhs}}\n  planner: {ros__parameters: {speed: 1}}\n",
        "/**: {ros__parameters: {modality: rgb, wheel_radius: 1}}\nyonod: {ros__parameters: {modality: dhs}}\n",
        "/**: {ros__parameters: {mode: 1}}\nrenamed: {ros__parameters: {modality: dhs}}\n",
        "renamed: {ros__parameters: {modality: dhs}}\n",
        "yonod: {ros__parameters: {modality: dhs}}\nyonod: {ros__parameters: {modality: dhs, use_sim_time: true}}\n",
        "ros_parameters: {yonod: {ros__parameters: {modality: dhs}}}\n",
    ],
)
def test_parameter_file_variants_give_same_settings(tmp_path, text):
    (tmp_path / "p.yaml").write_bytes(text.encode())
    assert read_parameter_file(tmp_path / "p.yaml") == Settings(modality="dhs")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("modality: dhs", "no 'ros__parameters'"),
        ("yonod: {ros__parameters: {rgb_enable: false}}", "did you mean 'rgb_enabled'"),
        ("/a/**: {ros__parameters: {modality: dhs}}\n/b/**: {ros__parameters: {modality: rgb}}", "could each be"),
        ("a: {ros__parameters: {modality: dhs}}\nb: {ros__parameters: {modality: rgb}}", "/a and /b could each be"),
        ("/**: {ros__parameters: {}}\nyonod: {ros__parameters: , rgb_enabled: no}", "rgb_enabled must be indented"),
        ("a: [", "not valid YAML"),
        ("yonod: {ros__parameters: {threads: 1}}\nyonod: {ros__parameters: {threads: 2}}", "'threads' occurs twice"),
        ("/**: {ros__parameters: {}}\nyonod: {ros_parameters: {modality: dhs}}", "did you mean 'ros__parameters'"),
        ("yonod: {ros__parameters: {model: 2026-13-45}}", "not valid YAML"),
    ],
)
def test_invalid_parameter_file_error_names_file_and_cause(tmp_path, text, expected_message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"p\.yaml: .*{expected_message}"):
        read_parameter_file(tmp_path / "p.yaml")


def test_unused_parameters_are_logged(tmp_path, caplog):
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {modle: a, wheel_radius: 1, use_sim_time: true}}")
    assert read_parameter_file(tmp_path / "p.yaml") == Settings()
    misspelled, other = caplog.messages
    assert misspelled.endswith("did you mean 'model'?")
    assert other.endswith("not parameters of yonod: wheel_radius")


def test_shipped_parameter_file_holds_defaults():
    assert read_parameter_file(get_share_directory("config") / "yonod.yaml") == Settings()
