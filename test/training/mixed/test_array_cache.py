"""The cache of memory-mapped arrays."""

import numpy as np
import pytest

from yonod_ros.training.mixed.array_cache import load_cached_arrays

EXPECTED = np.arange(12, dtype=np.float16).reshape(6, 2)


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def generate_chunks():
    return ({"values": chunk} for chunk in np.split(EXPECTED, [1, 4]))


def test_load_cached_arrays_concatenates_chunks_and_builds_once():
    assert np.array_equal(load_cached_arrays("test", "key", generate_chunks)["values"], EXPECTED)
    values = load_cached_arrays("test", "key", lambda: pytest.fail("the entry was rebuilt"))["values"]
    assert np.array_equal(values, EXPECTED)
    assert isinstance(values.base, np.memmap)


def test_load_cached_arrays_rebuilds_interrupted_and_truncated_entries(tmp_path):
    def generate_until_interrupt():
        yield {"values": EXPECTED[:1]}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_cached_arrays("test", "key", generate_until_interrupt)
    assert np.array_equal(load_cached_arrays("test", "key", generate_chunks)["values"], EXPECTED)
    [path] = tmp_path.rglob("values")
    path.write_bytes(b"12")
    assert np.array_equal(load_cached_arrays("test", "key", generate_chunks)["values"], EXPECTED)
