"""Reads what `torch.save` wrote, without running code from it."""

import io
import re
import warnings
import zipfile
from typing import Any

import torch

from yonod_ros.core.errors import InputError
from yonod_ros.modeling.legacy_checkpoint import load_legacy_checkpoint


def load_checkpoint_safely(file_bytes: bytes) -> Any:
    """Return the tensors and plain containers in `file_bytes`, on the CPU."""
    try:
        if not file_bytes.startswith(b"PK"):
            return load_legacy_checkpoint(file_bytes)
        _verify_checksums(file_bytes)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of pickle protocols, in files that are then refused
            return torch.load(io.BytesIO(file_bytes), map_location="cpu", weights_only=True)
    except Exception as error:  # damaged pickles raise errors of any class
        if unsafe_global := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"it needs unsafe loading, which could run code: it holds a {unsafe_global[1]}. "
                "If you trust it, save it again with only its tensors and class names"
            ) from error
        raise InputError("damaged, or not a checkpoint that torch.save wrote") from error


def _verify_checksums(file_bytes: bytes) -> None:
    """torch.load ignores the checksums of its ZIP format. A checksum of 0 means that torch.save omitted it."""
    with zipfile.ZipFile(io.BytesIO(file_bytes)) as archive:
        for entry in archive.infolist():
            if entry.CRC and entry.compress_type == zipfile.ZIP_STORED:
                archive.read(entry)
