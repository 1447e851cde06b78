"""The base of runtimes whose compiled models can be stored, in the cache or in a bundle."""

import contextlib
import logging
from pathlib import Path

from yonod_ros.core.cache import format_entry_name, get_cache_directory, read_entry, store_entry
from yonod_ros.inference.export_target import ExportTarget
from yonod_ros.inference.runtimes.base import Precision, Runner, Runtime
from yonod_ros.inference.verification import OutputMismatchError, verify_runner

logger = logging.getLogger(__name__)

COMPILED_DIRECTORY = "compiled"  # of a bundle


class CompiledRuntime(Runtime):
    """An engine is machine code, and bundles are untrusted, so one in a bundle runs only if `trusts_bundles`."""

    def __init__(self, precision: Precision, thread_count: int, trusts_bundles: bool = False) -> None:
        super().__init__(precision, thread_count)
        self.trusts_bundles = trusts_bundles

    @property
    def platform_key(self) -> str:
        """The runtime version and the device for which a compiled model is valid."""
        raise NotImplementedError

    @property
    def can_run(self) -> bool:
        """False if it can only build on this machine."""
        return True

    def build_model(self, target: ExportTarget) -> bytes:
        """Return the serialized compiled model of `target`."""
        raise NotImplementedError

    def load_model(self, model_bytes: bytes, target: ExportTarget) -> Runner:
        raise NotImplementedError

    def get_entry_name(self, target: ExportTarget) -> str:
        ranges = target.bundle.int8_ranges if self.precision is Precision.INT8 else ""
        return format_entry_name(f"{self.name}-{self.precision}", f"{target.cache_key} {self.platform_key} {ranges}")

    def compile_target(self, target: ExportTarget) -> Runner:
        return self.load_or_build_model(target)[1]

    def load_or_build_model(self, target: ExportTarget, retry: bool = False) -> tuple[bytes, Runner]:
        """Return the serialized model and its runner.

        Only a verified model is stored, and each load verifies it again.

        `retry` rebuilds a model that failed verification before.
        """
        name, bundle_directory = self.get_entry_name(target), target.bundle.path / COMPILED_DIRECTORY
        if self.trusts_bundles:
            if loaded := self._load_stored_model(bundle_directory / name, target):
                return loaded
            if any(bundle_directory.glob(f"{self.name}-{self.precision}-*")):
                logger.warning(
                    "nothing in %s is valid for this release of yonod on %s", bundle_directory, self.platform_key
                )
        if loaded := self._load_stored_model(get_cache_directory() / name, target):
            return loaded
        rejection_name = f"{name}-refused"  # or every start would spend minutes on the same engine
        if not retry and (reason := read_entry(get_cache_directory() / rejection_name)):
            raise OutputMismatchError(f"{reason.decode()}; `yonod export` builds it again")
        model_bytes = self.build_model(target)
        try:
            runner = verify_runner(self.load_model(model_bytes, target), target, self)
        except OutputMismatchError as error:
            store_entry(rejection_name, str(error).encode())
            raise
        store_entry(name, model_bytes)
        with contextlib.suppress(OSError):
            (get_cache_directory() / rejection_name).unlink()
        return model_bytes, runner

    def _load_stored_model(self, path: Path, target: ExportTarget) -> tuple[bytes, Runner] | None:
        if (model_bytes := read_entry(path)) is not None:
            with contextlib.suppress(Exception):  # stale, in whichever way the runtime says so
                return model_bytes, verify_runner(self.load_model(model_bytes, target), target, self)
        return None
