"""The privacy switch fails closed: a request that ROS would ignore is an error."""

import pytest

from yonod_ros import InputError, Settings
from yonod_ros.core.node_settings import NodeSettings
from yonod_ros.core.parameter_file import read_parameter_file
from yonod_ros.core.privacy import list_argument_entries, matches_node_name, validate_privacy_requests

NODE = "/robot/yonod"
IGNORED_REQUESTS = [
    "/**: {ros__parameters: {rgb_enable: false}}",
    "/**: {ros__parameters: {rbg_enabled: false}}",
    "/**: {ros__parameters: {RGB_ENABLED: false}}",
    "/**: {ros__parameters: {enable_rgb: false}}",
    "/**: {ros__parameters: {color_enabled: no}}",
    "/**: {ros__parameters: {disable_rgb: true}}",
    "/**: {ros__parameters: {rgb: {enabled: false}}}",
    "/**: {ros__parameters: {yonod: {rgb_enabled: false}}}",
    "/**: {ros__parameters: {}, rgb_enabled: false}",
    "/**: {ros__parameters: {}}\nyonod: {ros_parameters: {rgb_enabled: false}}",
    "/**:\n  ros__parameters:\n    rgb_enabled:false\n",
    "rgb_enabled: false\n/**: {ros__parameters: {}}",
]


def start_node(tmp_path, text, *arguments, **applied):
    """Run the node's check, for the parameter file `text` and `arguments` of which ROS has applied `applied`."""
    (tmp_path / "p.yaml").write_text(text)
    entries = list_argument_entries(["--ros-args", "--params-file", str(tmp_path / "p.yaml"), *arguments])
    settings = NodeSettings(Settings()).apply_overrides(applied)
    validate_privacy_requests(entries, lambda section: matches_node_name(section, NODE), settings, NODE)
    return settings


@pytest.mark.parametrize("text", IGNORED_REQUESTS)
def test_ignored_request_stops_node_and_replay(tmp_path, text):
    with pytest.raises(InputError, match=r"p\.yaml: .* asks for privacy, but would be ignored"):
        start_node(tmp_path, text)
    with pytest.raises(InputError, match=r"p\.yaml: "):
        read_parameter_file(tmp_path / "p.yaml")


@pytest.mark.parametrize("section", ["yonod", "/robot/yonod_node", "/*", "/other/**", "detector"])
def test_request_in_unmatched_section_stops_node_and_disables_color_in_replay(tmp_path, section):
    with pytest.raises(InputError, match=f"does not match the node {NODE}"):
        start_node(tmp_path, f"{section}: {{ros__parameters: {{rgb_enabled: false}}}}")
    assert not read_parameter_file(tmp_path / "p.yaml").rgb_enabled


@pytest.mark.parametrize(
    "arguments", [("-p", "rgb_enable:=false"), ("rgb_enabled:=false",), ("-p", "other:rgb_enabled:=false")]
)
def test_ignored_command_line_request_stops_node(tmp_path, arguments):
    with pytest.raises(InputError, match="asks for privacy"):
        start_node(tmp_path, "/**: {ros__parameters: {}}", *arguments)


def test_request_for_misspelled_camera_stops_node(tmp_path):
    with pytest.raises(InputError, match=r"'frnt\.rgb_enabled: false'"):
        start_node(tmp_path, "/**: {ros__parameters: {frnt: {rgb_enabled: false}}}", cameras="front, rear")


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("/**: {ros__parameters: {rgb_enabled: false}}", ("-p", "rgb_enabled:=true")),
        ("/**: {ros__parameters: {rgb_enabled: false}}\n/robot/yonod: {ros__parameters: {rgb_enabled: true}}", ()),
        ("/wall/yonod: {ros__parameters: {rgb_enabled: false}}\n/robot/yonod: {ros__parameters: {threads: 1}}", ()),
        ("/camera: {ros__parameters: {enable_color: false}}", ()),
        ("/**: {ros__parameters: {gps_enabled: false, enable_rgb: true}}", ()),
    ],
    ids=["later argument", "more specific section", "another node", "camera driver", "unrelated"],
)
def test_deliberately_enabled_color_starts(tmp_path, text, arguments):
    assert start_node(tmp_path, text, *arguments).common.rgb_enabled


def test_request_for_one_camera_disables_color_in_replay(tmp_path):
    (tmp_path / "p.yaml").write_text("/**: {ros__parameters: {cameras: [front, rear], rear.rgb_enabled: false}}")
    assert not read_parameter_file(tmp_path / "p.yaml").rgb_enabled
