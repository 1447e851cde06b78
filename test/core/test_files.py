import pytest

from yonod_ros import InputError
from yonod_ros.core.files import MAX_NESTING_DEPTH, parse_json, parse_yaml, read_json, read_yaml

EXPONENTIAL_YAML = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 12))


@pytest.mark.parametrize("read_file", [read_json, read_yaml])
@pytest.mark.parametrize("depth", [MAX_NESTING_DEPTH, 600, 200_000])
def test_reader_rejects_deep_nesting_and_names_file(tmp_path, read_file, depth):
    (path := tmp_path / "deep").write_text('{"a": ' + "[" * depth + "]" * depth + "}")
    with pytest.raises(InputError, match=r"deep: the nesting depth is above the limit"):
        read_file(path)


@pytest.mark.parametrize("parse_text", [parse_json, parse_yaml])
def test_parser_accepts_nesting_at_limit(parse_text):
    text = "[" * MAX_NESTING_DEPTH + "]" * MAX_NESTING_DEPTH
    assert repr(parse_text(text)) == text


@pytest.mark.parametrize("text", ["a: &a {b: *a}", "a: &a [*a, *a]", "&a {b: *a, b: *a}", EXPONENTIAL_YAML])
def test_parse_yaml_rejects_cyclic_or_exponential_aliases(text):
    with pytest.raises(InputError, match="alias"):
        parse_yaml(text)


def test_parse_yaml_resolves_aliases_and_merges_repeated_sections():
    assert parse_yaml("a: &a {x: 1}\nb: {<<: *a}\nb: {y: 2}") == {"a": {"x": 1}, "b": {"x": 1, "y": 2}}
