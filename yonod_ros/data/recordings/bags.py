"""Reads MCAP, sqlite3 and ROS 1 bags, complete or corrupt."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError

from yonod_ros.core.errors import InputError
from yonod_ros.data.recordings.decompression import SizeLimitError, decompress_data, limit_rosbags_decompression
from yonod_ros.data.recordings.recording import RecordedMessage, TopicInfo
from yonod_ros.data.recordings.unindexed_bags import RawRecord, read_unindexed_records
from yonod_ros.messages.types import TRANSFORMS
from yonod_ros.messages.typestore import load_typestore

BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".active", ".zstd")  # a ROS 1 recorder that is killed leaves x.bag.active
OLD_TYPE_NAMES = {"tf/msg/tfMessage": TRANSFORMS}


def list_storage_files(path: Path) -> list[Path]:
    """Return `path` itself, or the files of a ROS 2 bag directory, with bag_10 after bag_9."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in BAG_SUFFIXES else []
    files = [file for file in path.iterdir() if file.suffix.lower() in (".mcap", ".db3", ".zstd")]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))


class Bag:
    """A `Recording`. Corrupt bytes make the readers raise almost any exception, so each is treated as a read error."""

    depth_units_per_meter = 0.0

    def __init__(self, path: Path) -> None:
        limit_rosbags_decompression()
        self.name = path.name
        self.read_errors: set[str] = set()
        self._is_ros1 = path.suffix.lower() in (".bag", ".active") and path.is_file()
        self._unindexed: set[Path] = set()
        # A killed recorder leaves no metadata.yaml, and the earlier files of a truncated bag are still complete.
        self._parts = [path] if not path.is_dir() or self._read_index(path) is not None else list_storage_files(path)
        if self._parts != [path] and (path / "metadata.yaml").exists():
            self.read_errors.add(f"the files of {path.name} do not match its metadata.yaml: one is missing or damaged")
        counts: Counter[tuple[str, str]] = Counter()
        for part in self._parts:
            if part.suffix.lower() == ".zstd" and part.is_file():
                raise InputError(f"{part}: without a whole bag around it, unpack it first: zstd -d {part.name}")
            if (index_counts := self._read_index(part)) is None:
                self._unindexed.add(part)
                self.read_errors.add(f"{part.name} is truncated or damaged; it is read up to the damage")
                index_counts = Counter((record.topic, record.type) for record in self._read_raw_messages(part, ()))
            counts += index_counts
        self.topics = {
            topic: TopicInfo(OLD_TYPE_NAMES.get(message_type, message_type), count)
            for (topic, message_type), count in counts.items()
        }
        if not self.topics:
            raise InputError(
                f"{path}: " + ("damaged, or not a bag: no message can be read" if self.read_errors else "it is empty")
            )

    def read_messages(self, topics: Collection[str]) -> Iterator[RecordedMessage]:
        store = load_typestore()
        for part in self._parts if topics else ():
            for topic, _, time_ns, data in self._read_raw_messages(part, topics):
                message_type = self.topics[topic].type
                try:
                    if not self._is_ros1 and data[:4] == zstandard.FRAME_HEADER:  # only metadata.yaml would say so
                        data = decompress_data("zstd", data)
                    message = store.deserialize_cdr(
                        store.ros1_to_cdr(data, message_type) if self._is_ros1 else data, message_type
                    )
                except SizeLimitError:
                    raise
                except (SerdeError, AssertionError, ValueError, IndexError, KeyError, zstandard.ZstdError):
                    self.read_errors.add(f"messages on {topic} that are not valid {message_type} were skipped")
                else:
                    yield RecordedMessage(topic, time_ns, message)

    def _open_reader(self, part: Path) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(part) if self._is_ros1 else rosbag2.Reader(part)

    def _read_index(self, part: Path) -> Counter[tuple[str, str]] | None:
        """Return the message counts by topic and type, or None if the index cannot be read."""
        try:
            with self._open_reader(part) as reader:
                return sum((Counter({(c.topic, c.msgtype): c.msgcount}) for c in reader.connections), Counter())
        except PermissionError:
            raise
        except Exception as error:
            _raise_size_limit_error(error)
            return None

    def _read_raw_messages(self, part: Path, topics: Collection[str]) -> Iterator[RawRecord]:
        """Empty `topics` select all topics of an unindexed file."""
        try:
            if part in self._unindexed:
                yield from (record for record in read_unindexed_records(part) if not topics or record.topic in topics)
                return
            with self._open_reader(part) as reader:
                if connections := [connection for connection in reader.connections if connection.topic in topics]:
                    for connection, time_ns, data in reader.messages(connections):
                        yield RawRecord(connection.topic, connection.msgtype, time_ns, data)
        except Exception as error:
            _raise_size_limit_error(error)
            self.read_errors.add(f"{part.name} is truncated or damaged; it is read up to the damage")


def _raise_size_limit_error(error: BaseException | None) -> None:
    """Raise the `SizeLimitError` among the causes of `error`, if there is one. rosbags wraps some errors in its own."""
    while error is not None:
        if isinstance(error, SizeLimitError):
            raise error
        error = error.__context__
