from dataclasses import dataclass

import pytest

from yonod_ros import InputError, Modality
from yonod_ros.core.model_spec import EncodingConfig
from yonod_ros.core.validation import Fraction, Integer, Nullable, PositiveInteger, String, parse_record


@dataclass(frozen=True)
class ExampleConfig:
    name: String
    steps: Nullable[PositiveInteger] = 1
    size: tuple[Integer, Integer] = (1, 1)
    fraction: Fraction = 0.0
    modality: Modality = Modality.RGB
    recipes: tuple[EncodingConfig, ...] = ()


def test_parse_record_converts_unambiguous_values():
    values = {"name": "a", "steps": "None", "size": ["1e3", 2.0], "fraction": "1e-4", "modality": " DHS "}
    actual = parse_record(ExampleConfig, values | {"recipes": [{"shaded": "True"}]})
    assert actual == ExampleConfig("a", None, (1000, 2), 0.0001, Modality.DHS, (EncodingConfig(shaded=True),))


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"steps": 0}, "config.steps must be greater than 0, got 0"),
        ({"steps": True}, "config.steps must be an integer, got 'True'"),
        ({"fraction": 2}, "config.fraction must be less than or equal to 1, got 2"),
        ({"size": 3}, "config.size must be a list in [ ], got 3"),
        ({"size": [3]}, "config.size[1] is missing from [3]"),
        ({"size": [1, 2, 3]}, "config.size must have at most 2 items, got [1, 2, 3]"),
        ({"modality": "dsh"}, "unknown config.modality 'dsh'; did you mean 'dhs'?"),
        ({"stepz": 1}, "unknown key 'config.stepz'; did you mean 'config.steps'?"),
        ({"recipes": [3]}, "config.recipes[0] must be a mapping of keys and values, got 3"),
        ({"recipes": [{"pach": 1}]}, "unknown key 'config.recipes[0].pach'; did you mean 'config.recipes[0].patch'?"),
        ({"recipes": [{"patch": 0}]}, "recipe.patch must be at least 1, got 0"),
    ],
)
def test_parse_record_error_names_key_value_and_expectation(values, expected_message):
    with pytest.raises(InputError) as error:
        parse_record(ExampleConfig, {"name": "a"} | values, "config")
    assert str(error.value) == expected_message


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [({}, "^name is missing$"), ({"nmae": "a"}, "did you mean 'name'"), ({"name": "a", 3: 1}, "unknown key")],
)
def test_parse_record_reports_missing_or_unknown_key(values, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_record(ExampleConfig, values)
