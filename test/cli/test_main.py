"""Suggestions for misspelled commands, options and keys."""

import pytest

from test_support.commands import run_cli


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("replya", "did you mean 'replay'"),
        ("bench --modaltiy rgb", "did you mean '--modality'"),
        ("bench --modality dsh", "did you mean 'dhs'"),
        ("replay ~bags/x --out ~out", "~bags/x"),
        ("train yonod-n datset=d", "did you mean 'dataset'"),
    ],
)
def test_misspelling_error_suggests_closest_name(command, expected_message, capsys):
    with pytest.raises(SystemExit, match="2"):
        raise SystemExit(run_cli(*command.split()))
    assert expected_message in capsys.readouterr().err
