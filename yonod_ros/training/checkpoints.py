"""A run's output directory: its lock, its checkpoint, and the bundle that is written with each checkpoint."""

import contextlib
import dataclasses
import fcntl
import io
import itertools
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from yonod_ros.core.errors import InputError
from yonod_ros.core.files import annotate_file_errors, read_json
from yonod_ros.core.model_spec import ModelSpec
from yonod_ros.core.outputs import copy_files, remove_temporary_files, write_atomically
from yonod_ros.core.validation import parse_record
from yonod_ros.inference.bundle import (
    BUNDLE_FILES,
    FUSION_FILE,
    FUSION_GRAPH_FILE,
    GRAPH_FILE,
    INT8_FILE,
    SPEC_FILE,
    WEIGHTS_FILE,
    save_bundle,
)
from yonod_ros.inference.weight_integrity import deserialize_weights
from yonod_ros.modeling.safe_loading import load_checkpoint_safely
from yonod_ros.training.config import TrainConfig

logger = logging.getLogger(__name__)

CHECKPOINT_FILE = "checkpoint.pt"
CHECKPOINT_VERSION = 1
LOCK_FILE = ".lock"
WEIGHT_SPECIFIC_FILES = (
    INT8_FILE,
    FUSION_FILE,
    FUSION_GRAPH_FILE,
)  # valid only for the weights that they were made from
KEYS_CHANGEABLE_ON_RESUME = (
    "dataset", "validation", "out", "score_threshold", "precision", "workers", "checkpoint_every", "validations",
    "compile",
)  # fmt: skip


class Stateful(Protocol):
    """An object whose state a checkpoint holds."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoint(NamedTuple):
    spec: ModelSpec
    states: dict[str, Any]  # by component

    @property
    def bundle_weights(self) -> dict[str, Tensor]:
        """The weights of the bundle that was written with this checkpoint."""
        return self.states.get("average") or self.states["network"]

    def restore_components(self, components: Mapping[str, Stateful]) -> None:
        """Load each state into the entry of `components` with its key."""
        for name, state in self.states.items():
            if state:  # the gradient scaler has no state unless the precision was float16
                components[name].load_state_dict(state)


class CheckpointManager:
    """Reads and writes the run in `directory`.

    The run replaces its own bundle at each checkpoint. A bundle that the user has edited, replaced or calibrated is
    first copied to a backup directory.

    Args:
        directory: The key `out`.
        config: Only a checkpoint with the same keys resumes, apart from `KEYS_CHANGEABLE_ON_RESUME`.
        dataset_digest: That of the training dataset, which must also be the same.
    """

    def __init__(self, directory: Path, config: TrainConfig, dataset_digest: str) -> None:
        self.directory = directory
        config_values = _convert_to_builtins(dataclasses.asdict(config))
        self._identity = {key: value for key, value in config_values.items() if key not in KEYS_CHANGEABLE_ON_RESUME}
        self._identity["label_images"] = bool(config.label_images)  # their path may change with the dataset's
        self._identity["annotations"] = dataset_digest
        self._run_file_versions: dict[str, tuple[int, ...]] = {}  # of the bundle's files that this run wrote

    @property
    def has_lock_file(self) -> bool:
        return (self.directory / LOCK_FILE).exists()

    @contextlib.contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Exclude other runs from the directory. The kernel releases the lock however the process ends."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / LOCK_FILE).open("w") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"another run is training in {self.directory}") from error
            except OSError:
                pass  # some cluster file systems have no locks
            remove_temporary_files(self.directory)
            yield

    def load_checkpoint(self) -> Checkpoint | None:
        """Return the checkpoint to resume from, or None for a new run.

        Raises:
            InputError: The directory holds another run, a corrupt checkpoint, or a model without a checkpoint.
        """
        path = self.directory / CHECKPOINT_FILE
        if not path.exists():
            if names := list(self._read_file_versions()):
                raise InputError(f"{self.directory} already holds a model ({names[0]}); set out= to another directory")
            return None
        with annotate_file_errors(path):
            document = load_checkpoint_safely(path.read_bytes())
            version = document.get("format_version") if isinstance(document, dict) else None
            if version != CHECKPOINT_VERSION:
                raise InputError(
                    f"not a training checkpoint: format_version is {version}, expected {CHECKPOINT_VERSION}"
                )
        # A key that was added after the checkpoint was written had its default value.
        stored_identity = _get_default_values() | document["identity"]
        if changed_keys := [key for key, value in self._identity.items() if stored_identity.get(key) != value]:
            raise InputError(
                f"{path} is from a run with other {', '.join(changed_keys)}; set out= to another directory"
            )
        checkpoint = Checkpoint(parse_record(ModelSpec, document["spec"]), document["states"])
        run_files = self._find_unmodified_files(checkpoint)
        self._run_file_versions = {name: stat for name, stat in self._read_file_versions().items() if name in run_files}
        return checkpoint

    def save_checkpoint(self, spec: ModelSpec, components: Mapping[str, Stateful], weights: dict[str, Tensor]) -> None:
        """Write the states of `components` as the checkpoint, then `spec` and `weights` as the bundle."""
        document = {
            "format_version": CHECKPOINT_VERSION,
            "identity": self._identity,
            "spec": _convert_to_builtins(dataclasses.asdict(spec)),
            "states": {name: component.state_dict() for name, component in components.items()},
        }
        buffer = io.BytesIO()  # torch's file writer would report a full disk as an internal error
        torch.save(document, buffer)
        with write_atomically(self.directory / CHECKPOINT_FILE) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())
        self._replace_bundle(spec, weights)

    def complete_bundle(self, spec: ModelSpec, weights: dict[str, Tensor]) -> None:
        """Write the bundle of a finished run, unless it exists. A run can be killed after its last checkpoint.

        If the weights are already `weights`, the user's edits, int8 ranges and fusion weights are left as they are.
        """
        if WEIGHTS_FILE not in self._run_file_versions or not (self.directory / SPEC_FILE).exists():
            self._replace_bundle(spec, weights)

    def _replace_bundle(self, spec: ModelSpec, weights: dict[str, Tensor]) -> None:
        versions = self._read_file_versions()
        versions.pop(GRAPH_FILE, None)  # it is derived from the weights
        if user_files := [name for name, version in versions.items() if self._run_file_versions.get(name) != version]:
            candidate_paths = (self.directory / f"backup-{index}" for index in itertools.count(1))
            backup_directory = next(path for path in candidate_paths if not path.exists())
            copy_files(self.directory, backup_directory, BUNDLE_FILES)
            for name in WEIGHT_SPECIFIC_FILES:
                (self.directory / name).unlink(missing_ok=True)
            logger.warning(
                "the bundle in %s differs from this run's last checkpoint (%s), so it is moved to %s",
                self.directory,
                ", ".join(user_files),
                backup_directory,
            )
        (self.directory / GRAPH_FILE).unlink(missing_ok=True)
        save_bundle(self.directory, spec, weights)
        versions = self._read_file_versions()
        self._run_file_versions = {name: versions[name] for name in (WEIGHTS_FILE, SPEC_FILE)}

    def _read_file_versions(self) -> dict[str, tuple[int, ...]]:
        """Return, for each file of the bundle that exists, a value that changes when the file is written."""
        stats = {name: path.stat() for name in BUNDLE_FILES if (path := self.directory / name).exists()}
        return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}

    def _find_unmodified_files(self, checkpoint: Checkpoint) -> list[str]:
        """Return the names of the bundle's files whose content is that of `checkpoint`."""
        names = []
        with contextlib.suppress(InputError):
            if parse_record(ModelSpec, read_json(self.directory / SPEC_FILE)) == checkpoint.spec:
                names.append(SPEC_FILE)
        with contextlib.suppress(OSError, InputError):
            actual, _ = deserialize_weights((self.directory / WEIGHTS_FILE).read_bytes())
            expected = checkpoint.bundle_weights
            if actual.keys() == expected.keys() and all(
                np.array_equal(actual[name], expected[name]) for name in actual
            ):
                names.append(WEIGHTS_FILE)
        return names


def _get_default_values() -> dict[str, Any]:
    fields = [field for field in dataclasses.fields(TrainConfig) if field.default is not dataclasses.MISSING]
    return _convert_to_builtins({field.name: field.default for field in fields})


def _convert_to_builtins(values: dict[str, Any]) -> dict[str, Any]:
    """Replace enums by strings and tuples by lists. `torch.load` refuses enums in its safe mode."""
    return json.loads(json.dumps(values))
