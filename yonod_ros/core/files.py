"""Reading and writing text, JSON and YAML files, with errors that name the file."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import ReaderError

from yonod_ros.core.errors import InputError
from yonod_ros.core.outputs import write_atomically

MAX_NESTING_DEPTH = 32
MAX_ALIASED_CONTAINER_COUNT = 10_000
_NESTING_ERROR = f"the nesting depth is above the limit of {MAX_NESTING_DEPTH}, or an alias refers to itself"


@contextmanager
def annotate_file_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` or `ValueError` in the block to an `InputError` that starts with `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: it is not UTF-8 text; save it as UTF-8 ({error})") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def compute_sha256(data: bytes) -> str:
    """Return the SHA-256 of `data` in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


def read_text(path: Path) -> str:
    """Read the UTF-8 file `path`, which may start with a byte order mark."""
    with annotate_file_errors(path):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    """Read the JSON file `path`."""
    with annotate_file_errors(path):
        return parse_json(path.read_bytes())


def parse_json(text: str | bytes) -> Any:
    """Parse the JSON document `text`. Raises a `ValueError` if it is invalid or nested too deeply."""
    try:
        return _validate_nesting(json.loads(text), len(text))
    except RecursionError:
        raise InputError(_NESTING_ERROR) from None


def write_json(path: Path, document: Any, indent: int | None = 2) -> None:
    """Write `document` to `path` atomically, on one line if `indent` is None."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document, indent=indent) + "\n", encoding="utf-8")


def read_yaml(path: Path) -> dict[Any, Any]:
    """Read the YAML file `path`, whose top level must be a mapping."""
    with annotate_file_errors(path):
        if not isinstance(document := parse_yaml(path.read_bytes()), dict):
            raise InputError(f"the file must be a mapping of keys and values, got {type(document).__name__}")
        return document


def parse_yaml(text: str | bytes) -> Any:
    """Parse the YAML document `text`. Repeated sections are merged, and a key with two different values is an error."""
    try:
        document = yaml.load(text, _MergingLoader)
    except RecursionError:
        raise InputError(_NESTING_ERROR) from None
    except ReaderError as error:
        raise InputError(f"it has a character that is not plain text; save it as UTF-8 ({error.reason})") from error
    except (yaml.YAMLError, ValueError) as error:  # ValueError: a scalar that resembles a date, such as 2026-13-45
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
    return _validate_nesting(document, len(text))


def _validate_nesting(document: Any, text_length: int) -> Any:
    """Return `document` if recursive code can traverse it. YAML aliases can make it cyclic, or exponentially large."""
    container_types = (dict, list, tuple)
    level = [document] if isinstance(document, container_types) else []
    for _ in range(MAX_NESTING_DEPTH):
        next_level = []
        for container in level:
            children = container.values() if isinstance(container, dict) else container
            next_level += [child for child in children if isinstance(child, container_types)]
            if len(next_level) > text_length + MAX_ALIASED_CONTAINER_COUNT:
                raise InputError(f"aliases expand to more than {MAX_ALIASED_CONTAINER_COUNT:,} lists and mappings")
        if not (level := next_level):
            return document
    raise InputError(_NESTING_ERROR)


class _MergingLoader(yaml.SafeLoader):
    """PyYAML's loaders silently keep only the last of two equal keys."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level > MAX_NESTING_DEPTH:  # the scanner's time is quadratic in it
            raise RecursionError
        super().fetch_more_tokens()

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        return _merge_repeated_keys(super().compose_mapping_node(anchor))


def _merge_repeated_keys(node: yaml.MappingNode) -> yaml.MappingNode:
    pairs: dict[Any, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        name = key.value if isinstance(key, yaml.ScalarNode) and key.value != "<<" else key
        if name not in pairs:
            pairs[name] = key, value
        elif isinstance(first := pairs[name][1], yaml.MappingNode) and isinstance(value, yaml.MappingNode):
            pairs[name] = key, _merge_repeated_keys(yaml.MappingNode(value.tag, first.value + value.value))
        elif not (isinstance(value, yaml.ScalarNode) and value.value == first.value):
            raise yaml.YAMLError(f"the key '{name}' occurs twice, with different values")
    node.value = list(pairs.values())
    return node
