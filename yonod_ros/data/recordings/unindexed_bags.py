"""Reads a bag file sequentially up to its corruption.

rosbags needs the index at the end, which a truncated file lacks.
"""

import io
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mcap import records as mcap
from mcap.stream_reader import StreamReader, breakup_chunk

from yonod_ros.data.recordings.decompression import decompress_data
from yonod_ros.messages.types import NANOSECONDS_PER_SECOND

_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\x02", b"\x05", b"\x07"


class RawRecord(NamedTuple):
    topic: str
    type: str
    time_ns: int
    data: bytes


def read_unindexed_records(path: Path) -> Iterator[RawRecord]:
    """Yield the records of `path` in file order. At the corruption it raises whatever the format's reader raises."""
    return {".mcap": _read_mcap, ".db3": _read_sqlite, ".bag": _read_ros1, ".active": _read_ros1}[path.suffix.lower()](
        path
    )


def _read_mcap(path: Path) -> Iterator[RawRecord]:
    schemas, channels = {0: ""}, {}
    with path.open("rb") as file:
        for record in _iterate_mcap_records(file):
            if isinstance(record, mcap.Schema):
                schemas[record.id] = record.name
            elif isinstance(record, mcap.Channel):
                channels[record.id] = (record.topic, schemas[record.schema_id])
            elif isinstance(record, mcap.Message):
                yield RawRecord(*channels[record.channel_id], record.log_time, record.data)


def _iterate_mcap_records(file: BinaryIO) -> Iterator[mcap.McapRecord]:
    for record in StreamReader(file, emit_chunks=True, validate_crcs=True).records:
        if isinstance(record, mcap.Chunk):
            data = decompress_data(record.compression, record.data) if record.compression else record.data
            yield from breakup_chunk(replace(record, compression="", data=data), validate_crc=True)
        else:
            yield record


def _read_sqlite(path: Path) -> Iterator[RawRecord]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # lets SQLite open a file that is shorter than its header says
        topics = {
            topic_id: (name, message_type)
            for topic_id, name, message_type in database.execute("SELECT id, name, type FROM topics")
        }
        for topic_id, time_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages NOT INDEXED"):
            yield RawRecord(*topics[topic_id], time_ns, data)


def _read_ros1(path: Path) -> Iterator[RawRecord]:
    with path.open("rb") as file:
        if file.read(len(_ROS1_MAGIC)) != _ROS1_MAGIC:
            raise ValueError("it does not start like a ROS 1 bag")
        yield from _parse_ros1_records(file, {})


def _parse_ros1_records(stream: BinaryIO, connections: dict[bytes, tuple[str, str]]) -> Iterator[RawRecord]:
    while header := _parse_ros1_fields(_read_ros1_block(stream)):
        if header[b"op"] == _ROS1_CHUNK and header[b"compression"] == b"none":
            stream.read(4)  # its records simply follow, so a chunk that is truncated still gives its first ones
            continue
        data = _read_ros1_block(stream)
        if header[b"op"] == _ROS1_CHUNK:
            yield from _parse_ros1_records(
                io.BytesIO(decompress_data(header[b"compression"].decode(), data)), connections
            )
        elif header[b"op"] == _ROS1_CONNECTION:
            message_type = _parse_ros1_fields(data)[b"type"].decode().replace("/", "/msg/")
            connections[header[b"conn"]] = (header[b"topic"].decode(), message_type)
        elif header[b"op"] == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield RawRecord(*connections[header[b"conn"]], seconds * NANOSECONDS_PER_SECOND + nanoseconds, data)


def _read_ros1_block(stream: BinaryIO) -> bytes:
    """Return a length-prefixed block, or b"" at the end of the stream."""
    length = int.from_bytes(stream.read(4), "little")
    start = stream.tell()
    if start + length > stream.seek(0, io.SEEK_END):
        raise EOFError("a record is truncated")
    stream.seek(start)
    return stream.read(length)


def _parse_ros1_fields(block: bytes) -> dict[bytes, bytes]:
    stream = io.BytesIO(block)
    return {
        name: value
        for name, _, value in (field.partition(b"=") for field in iter(lambda: _read_ros1_block(stream), b""))
    }
