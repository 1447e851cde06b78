from pathlib import Path

import pytest

from yonod_ros import InputError
from yonod_ros.core.outputs import validate_output_directory, validate_output_file, write_atomically

NAMES = ("a.json", "b.json", "video.mp4")
OLD_FILES = {"a.json": "old", "b.json": "old", "video.mp4": "old", "notes.txt": "user"}


def read_directory(directory):
    return {path.name: path.is_file() and path.read_text() for path in directory.iterdir()}


def write_new_files(directory):
    for name in NAMES[:2]:
        (directory / name).write_text("new")


@pytest.fixture
def output(tmp_path):
    for name, text in OLD_FILES.items():
        (tmp_path / name).write_text(text)
    return validate_output_directory(tmp_path, NAMES, overwrite=True)


def test_stage_replaces_only_command_outputs_on_success(output):
    with output.stage_files() as staging_directory:
        write_new_files(staging_directory)
        assert (output.path / "a.json").read_text() == "old"
    assert read_directory(output.path) == {"a.json": "new", "b.json": "new", "notes.txt": "user"}


@pytest.mark.parametrize("error_type", [InputError, KeyboardInterrupt])
def test_stage_changes_nothing_on_exception(output, error_type):
    with pytest.raises(error_type), output.stage_files() as staging_directory:
        write_new_files(staging_directory)
        raise error_type
    assert read_directory(output.path) == OLD_FILES


def test_stage_removes_directories_it_created_on_exception(tmp_path):
    output = validate_output_directory(tmp_path / "runs/first", NAMES, overwrite=False)
    with pytest.raises(InputError), output.stage_files():
        raise InputError
    assert read_directory(tmp_path) == {}


def test_stage_restores_old_outputs_and_keeps_new_ones_when_rename_fails(output, monkeypatch):
    rename = Path.rename
    with pytest.raises(InputError, match="new results are in"), output.stage_files() as staging_directory:
        write_new_files(staging_directory)

        def fail_last_rename(source, target):
            if source == staging_directory / "b.json":
                raise OSError("I/O error")
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", fail_last_rename)
    assert read_directory(output.path) == OLD_FILES | {staging_directory.name: False}
    assert [(staging_directory / name).read_text() for name in NAMES[:2]] == ["new", "new"]


def test_stage_keeps_both_results_when_another_run_finishes_first(tmp_path):
    output = validate_output_directory(tmp_path, NAMES, overwrite=False)
    with pytest.raises(InputError, match=r"exists.*new results are in"), output.stage_files() as staging_directory:
        write_new_files(staging_directory)
        (tmp_path / "a.json").write_text("other run")
    assert (tmp_path / "a.json").read_text() == "other run"
    assert (staging_directory / "a.json").read_text() == "new"


def test_validation_rejects_existing_output_input_and_wrong_file_type(output):
    path = output.path / "a.json"
    with pytest.raises(InputError, match="pass --overwrite"):
        validate_output_file(path, overwrite=False)
    with pytest.raises(InputError, match="is an input"):
        validate_output_file(path, overwrite=True, inputs=[path])
    with pytest.raises(InputError, match="not a regular file"):
        validate_output_file(output.path, overwrite=True)
    with pytest.raises(InputError, match="is a file, expected a directory"):
        validate_output_directory(path / "nested", NAMES, overwrite=True)


def test_write_atomically_keeps_old_file_on_exception(output):
    with pytest.raises(KeyboardInterrupt), write_atomically(output.path / "a.json") as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert read_directory(output.path) == OLD_FILES


def test_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private.txt").touch(0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    with validate_output_directory(tmp_path, [path.name], overwrite=True).stage_files() as directory:
        (directory / path.name).write_text("newer")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("newer", 0o600)


def test_stage_keeps_optional_output_name_without_earlier_run(tmp_path):
    (tmp_path / "video.mp4").write_text("unrelated")
    with validate_output_directory(tmp_path, ["results.txt", "video.mp4"], overwrite=True).stage_files() as directory:
        (directory / "results.txt").touch()
    assert (tmp_path / "video.mp4").read_text() == "unrelated"
