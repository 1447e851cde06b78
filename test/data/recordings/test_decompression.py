"""The limit on decompressed bag data."""

import tracemalloc

import numpy as np
import pytest

from test_support.bags import write_bag
from test_support.commands import run_cli
from test_support.messages import create_image_message
from yonod_ros import InputError
from yonod_ros.data.recordings.bags import Bag

LIMIT_BYTES = 1 << 20


@pytest.fixture
def large_records(monkeypatch):
    """One image of 48 times the limit, which is lowered so that the test is fast."""
    monkeypatch.setattr("yonod_ros.data.recordings.decompression.MAX_DECOMPRESSED_BYTES", LIMIT_BYTES)
    return [("/rgb/image", 1.0, create_image_message(np.zeros((4096, 4096, 3), np.uint8)))]


@pytest.mark.parametrize(
    ("name", "storage", "compression"),
    [
        ("bag", "sqlite3", "MESSAGE"),
        ("bag", "sqlite3", "FILE"),
        ("bag", "mcap", "MESSAGE"),
        ("bag", "mcap", "STORAGE"),
        ("a.bag", "ros1", "LZ4"),
        ("a.bag", "ros1", "BZ2"),
    ],
)
def test_data_above_limit_is_rejected_before_allocation(large_records, tmp_path, name, storage, compression):
    path = write_bag(tmp_path / name, large_records, storage, compression)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"expands beyond the limit of \d+ MiB"):
            list(Bag(path).read_messages(["/rgb/image"]))
        assert tracemalloc.get_traced_memory()[1] < 10 * LIMIT_BYTES
    finally:
        tracemalloc.stop()


def test_bag_without_metadata_has_same_limit(large_records, tmp_path, capsys):
    path = write_bag(tmp_path / "bag", large_records, "sqlite3", "MESSAGE")
    (path / "metadata.yaml").unlink()
    assert run_cli("replay", path, "--out", tmp_path / "out") == 2
    assert "expands beyond the limit" in capsys.readouterr().err
