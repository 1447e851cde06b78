"""Loading and validating training configs."""

import pytest

from yonod_ros.core.errors import InputError
from yonod_ros.core.resources import get_share_directory
from yonod_ros.training.config import load_config_values, parse_train_config

SHIPPED_CONFIG_NAMES = sorted(path.stem for path in (get_share_directory("config") / "train").glob("*.yaml"))


def load_config(name, *overrides):
    return parse_train_config(load_config_values(str(name), ["dataset=data", *overrides]))


def test_shipped_configs_load_with_separate_output_directories():
    assert {"yonod-n", "fine-tune", "fusion"} <= set(SHIPPED_CONFIG_NAMES)
    for name in SHIPPED_CONFIG_NAMES:
        values = load_config_values(name, ["dataset=data"])
        out = values["out"] if values.pop("task", None) == "fusion" else parse_train_config(values).out
        assert out == f"runs/{name}"


def test_config_merges_over_its_base_with_bom_crlf_and_any_case(tmp_path):
    (tmp_path / "first.yaml").write_text("base: Paper-RGB\narchitecture: {backbone: swin_s}\n")
    text = "base: first.yaml\r\n\r\nlearning_rate: 1e-5\r\ninputs: [RGB, DHS]\r\nsteps: 50.0\r\n"
    (tmp_path / "second.yaml").write_bytes(text.encode("utf-8-sig"))
    config = load_config(tmp_path / "second.yaml", "architecture.width=64")
    assert config.architecture == {"kind": "mask_rcnn", "backbone": "swin_s", "width": 64}
    assert (config.learning_rate, config.inputs, config.batch_size) == (1e-5, ("rgb", "dhs"), 2)
    assert (config.steps, config.epochs) == (50, None)


def test_overrides_accept_lists_without_brackets():
    config = load_config("yonod-n", "epochs=3", "inputs=rgb, dhs", "input_size=640x480", "rate_drops=.8")
    assert (config.steps, config.epochs) == (None, 3)
    assert (config.inputs, config.input_size, config.rate_drops) == (("rgb", "dhs"), (640, 480), (0.8,))


def test_overrides_unset_optional_keys_with_none():
    config = load_config("yonod-s", "architecture.partner=None", "feature_teacher=none", "max_gradient_norm=None")
    assert (config.architecture["partner"], config.feature_teacher, config.max_gradient_norm) == (None, None, None)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("base: config.yaml", "its own base"),
        ("base: yonod-x", "did you mean"),
        ("base: yonod-n\nlearnig_rate: 1", "did you mean 'learning_rate'"),
        ("base: yonod-n\ninputs: [rgb, sfm]", "did you mean 'sffm'"),
        ("base: yonod-n\ninputs: []", "inputs is empty"),
        ("base: yonod-n\nsteps: 5\nepochs: 5", "one of steps and epochs"),
        ("base: yonod-n\nrate_drops: [27, 33]", r"rate_drops\[0\] must be less than or equal to 1, got 27"),
        ("base: yonod-n\nminutes: 0", "minutes must be greater than 0, got 0"),
        ("base: yonod-n\nworkers: -1", "workers must be greater than or equal to 0, got -1"),
        ("base: yonod-n\nbatch_size: true", "batch_size must be an integer"),
        ("base: yonod-n\nvalidations: 0", "validation=none"),
        ("base: yonod-n\nout: ''", "out must have at least 1"),
    ],
)
def test_invalid_config_raises_error_that_names_the_key(tmp_path, text, expected_message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        load_config(tmp_path / "config.yaml")
