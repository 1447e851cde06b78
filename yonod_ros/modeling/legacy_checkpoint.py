"""Reads torch.save's format from before ZIP, without running code from it.

mmdetection publishes its models in this format, and torch.load reads it only with unsafe loading. A file is five
pickles (three headers, the checkpoint, and the storage keys), and then each storage's element count and bytes.
"""

import io
import pickle
from collections import OrderedDict
from typing import Any, override

import torch
from torch import Tensor

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_DTYPE_BY_STORAGE = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def load_legacy_checkpoint(file_bytes: bytes) -> Any:
    """Return the tensors and plain containers in `file_bytes`. A corrupt file raises an error of any class."""
    file = io.BytesIO(file_bytes)
    magic_number, _version, _platform = (_RestrictedUnpickler(file, {}).load() for _ in range(3))
    if magic_number != _MAGIC_NUMBER:
        raise pickle.UnpicklingError("the magic number is wrong")
    checkpoint_offset, first_pass = file.tell(), _RestrictedUnpickler(file, None)
    first_pass.load()
    storages = {}
    for key in _RestrictedUnpickler(file, {}).load():
        dtype, element_count = first_pass.dtype_by_key[key], int.from_bytes(file.read(8), "little")
        data = bytearray(file.read(element_count * dtype.itemsize))
        storages[key] = torch.frombuffer(data, dtype=dtype, count=element_count) if element_count else torch.empty(0)
    file.seek(checkpoint_offset)
    return _RestrictedUnpickler(file, storages).load()


class _RestrictedUnpickler(pickle.Unpickler):
    """Without `storages` it only records their types, and every tensor is None."""

    def __init__(self, file: io.BytesIO, storages: dict[str, Tensor] | None) -> None:
        super().__init__(file, encoding="utf-8")
        self.dtype_by_key: dict[str, torch.dtype] = {}
        self._storages = storages

    @override
    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what this returns, so it gets new functions.
        match module, name:
            case "collections", "OrderedDict":
                return lambda *items: OrderedDict(*items)
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: (
                    None if storage is None else storage.as_strided(size, stride, offset)
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _DTYPE_BY_STORAGE:
                return name
        raise pickle.UnpicklingError(f"unsupported GLOBAL {module}.{name}")

    @override
    def persistent_load(self, storage_id: Any) -> Tensor | None:
        _, storage_type, key, *_ = storage_id
        self.dtype_by_key[key] = _DTYPE_BY_STORAGE[storage_type]
        return None if self._storages is None else self._storages[key]
