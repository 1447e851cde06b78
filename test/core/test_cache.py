import os

import pytest

from yonod_ros.core import cache


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_load_or_build_reuses_entry_and_rebuilds_corrupt_entry():
    assert cache.load_or_build("entry", lambda: b"first") == b"first"
    assert cache.load_or_build("entry", lambda: b"second") == b"first"
    path = cache.get_cache_directory() / "entry"
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.load_or_build("entry", lambda: b"third") == b"third"


def test_load_or_build_returns_result_when_cache_is_not_writable():
    cache.get_cache_directory().write_text("a file instead of a directory")
    assert cache.load_or_build("entry", lambda: b"built") == b"built"


def test_store_entry_evicts_least_recently_used_entry(monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    directory = cache.get_cache_directory()
    for seconds, name in enumerate(("read_again", "unused")):
        cache.store_entry(name, bytes(1000))
        os.utime(directory / name, (seconds, seconds))
    cache.read_entry(directory / "read_again")
    cache.store_entry("new", bytes(1000))
    assert {path.name for path in directory.iterdir()} == {"read_again", "new"}
