"""Writing outputs without losing data: each is written beside the old one, and replaces it only on success."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from yonod_ros.core.errors import InputError


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary_path
        _flush_to_disk(temporary_path)
        _copy_permissions(path, temporary_path)
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(directory: Path) -> None:
    """Remove the files that `write_atomically` left in `directory` when its process was killed."""
    for path in directory.glob(f".{'[0-9a-f]' * 32}.*"):
        path.unlink()


def copy_files(source_directory: Path, target_directory: Path, names: Iterable[str | Path]) -> None:
    """Copy those of `names` that exist in `source_directory` to `target_directory`, each atomically."""
    for name in names:
        if (source_directory / name).exists():
            with write_atomically(target_directory / name) as temporary_path:
                shutil.copyfile(source_directory / name, temporary_path)


def validate_output_file(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise an `InputError` unless a command may write the file `path`. Call it before the work starts.

    Args:
        path: The value of --out.
        overwrite: Whether an existing file may be replaced.
        inputs: Files and directories that the command reads. They are never replaced.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file, and --out must name a file")
    validate_output_directory(path.parent, [path.name], overwrite=overwrite, inputs=inputs)


def validate_output_directory(
    path: Path, names: Iterable[str], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> "OutputDirectory":
    """Raise an `InputError` unless a command may write `names` in the directory `path`. Call it before the work starts.

    Args:
        path: The value of --out. It need not exist.
        names: Every file or bag directory that the command can write there, with any options.
        overwrite: Whether existing entries of `names` may be replaced.
        inputs: Files and directories that the command reads. They are never replaced.
    """
    output = OutputDirectory(path, tuple(names), overwrite)
    existing_parent = next(parent for parent in (path, *path.absolute().parents) if parent.exists())
    if not existing_parent.is_dir():
        raise InputError(f"{existing_parent} is a file, expected a directory; choose another --out")
    if not os.access(existing_parent, os.W_OK):
        raise InputError(f"{existing_parent} is not writable; choose another --out")
    input_paths = [input_path.resolve() for input_path in inputs]
    for entry in output.list_existing():
        if any(input_path.is_relative_to(entry.resolve()) for input_path in input_paths):
            raise InputError(f"{entry} is an input, and would be overwritten; choose another --out")
        bag_prefixes = ("metadata.", f"{entry.name}.")
        if entry.is_dir() and any(not file.name.startswith(bag_prefixes) for file in entry.iterdir()):
            raise InputError(f"{entry} holds files that yonod did not write; choose another --out")
        if not overwrite:
            raise InputError(f"{entry} exists; choose another --out, or pass --overwrite")
    return output


@dataclass(frozen=True)
class OutputDirectory:
    """The set of `names` that one command writes in the directory `path`. See `validate_output_directory`."""

    path: Path
    names: tuple[str, ...]
    overwrite: bool

    def list_existing(self) -> list[Path]:
        """Return the paths of those `names` that exist now."""
        return [self.path / name for name in self.names if os.path.lexists(self.path / name)]

    @contextlib.contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty staging directory, whose entries replace all of `names` if the block succeeds.

        If the block raises, the staging directory is deleted and `path` is unchanged. If the block moves the staging
        directory elsewhere, nothing is replaced. Entries of `path` outside `names` are never touched.
        Those that the block does not write are deleted only if the first of `names` marks an earlier run.
        """
        new_directories = [directory for directory in (self.path, *self.path.parents) if not directory.exists()]
        staging_directory = self.path / f"incomplete-{uuid.uuid4().hex[:8]}"
        staging_directory.mkdir(parents=True)
        try:
            yield staging_directory
        except BaseException:
            shutil.rmtree(staging_directory, ignore_errors=True)
            with contextlib.suppress(OSError):
                for directory in new_directories:
                    directory.rmdir()
            raise
        if staging_directory.exists():
            try:
                self._commit_files(staging_directory)
            except (InputError, OSError) as error:
                raise InputError(f"{error}. The new results are in {staging_directory}") from error

    def _commit_files(self, staging_directory: Path) -> None:
        new_entries = sorted(staging_directory.iterdir())
        # Another process may have written there since the command started.
        names = dict.fromkeys((*self.names, *(entry.name for entry in new_entries)))
        old_entries = validate_output_directory(self.path, names, overwrite=self.overwrite).list_existing()
        if self.names and self.path / self.names[0] not in old_entries:  # the others are not from this command
            old_entries = [entry for entry in old_entries if staging_directory / entry.name in new_entries]
        for entry in new_entries:
            _copy_permissions(self.path / entry.name, entry)
        for path in filter(Path.is_file, staging_directory.rglob("*")):
            _flush_to_disk(path)
        backup_directory = staging_directory / ".replaced"
        backup_directory.mkdir()
        renames = [(entry, backup_directory / entry.name) for entry in old_entries]
        renames += [(entry, self.path / entry.name) for entry in new_entries]
        with contextlib.ExitStack() as rollback:
            for source, target in renames:
                source.rename(target)
                rollback.callback(target.rename, source)
            rollback.pop_all()
        shutil.rmtree(staging_directory)


def _copy_permissions(old_path: Path, new_path: Path) -> None:
    """A private output must stay private when it is replaced."""
    if old_path.exists() and old_path.is_dir() == new_path.is_dir():
        shutil.copymode(old_path, new_path)


def _flush_to_disk(path: Path) -> None:
    """Without this, a power failure after a rename could leave the new name on an empty file."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
