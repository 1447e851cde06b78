"""Validation of values from files, parameters and options, by pydantic, with one-line error messages.

Annotate the fields of a plain frozen dataclass with the types below, and build it with `parse_record`. Conversions are
applied where they are unambiguous: 1 for 1.0, "1e-4" for 0.0001, "False" for False.
"""

import dataclasses
import functools
import os
import re
import reprlib
import typing
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AllowInfNan, BeforeValidator, Field, Strict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from yonod_ros.core.errors import InputError, create_unknown_name_error

_EXPECTED_BY_ERROR_TYPE = {
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "a finite number"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "an integer"),
    **dict.fromkeys(("tuple_type", "list_type"), "a list in [ ]"),
    **dict.fromkeys(("dataclass_type", "dict_type"), "a mapping of keys and values"),
    "bool_type": "true or false",
    "string_type": "a string",
}
_UNKNOWN_KEY_ERROR_TYPES = ("unexpected_keyword_argument", "extra_forbidden", "invalid_key")


def _reject_boolean(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value  # pydantic would convert True to 1


def _parse_integer(value: Any) -> Any:
    """Accept "1e4", which YAML 1.1 reads as a string."""
    is_scientific = isinstance(value, str) and re.fullmatch(r"[+-]?\d+\.?\d*[eE]\+?\d+", value.strip())
    return float(value) if is_scientific else _reject_boolean(value)


def _parse_boolean(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value


def _convert_path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_none(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() == "none" else value


Number = Annotated[float, AllowInfNan(False), BeforeValidator(_reject_boolean)]
Integer = Annotated[int, BeforeValidator(_parse_integer)]
Boolean = Annotated[bool, Strict(), BeforeValidator(_parse_boolean)]
String = Annotated[str, BeforeValidator(_convert_path)]
PositiveNumber = Annotated[Number, Field(gt=0)]
PositiveInteger = Annotated[Integer, Field(gt=0)]
NonNegativeNumber = Annotated[Number, Field(ge=0)]
NonNegativeInteger = Annotated[Integer, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
type Nullable[T] = Annotated[T | None, BeforeValidator(_parse_none)]  # the string "none" also means None


class CaseInsensitiveEnum(StrEnum):
    """A string enum whose lowercase values may be written in any case, and with surrounding spaces."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((member for member in cls if member.value == str(value).strip().lower()), None)


def parse_record[T](record_type: type[T], values: Any, name: str = "") -> T:
    """Build the dataclass `record_type` from the mapping `values`.

    Raises:
        InputError: A key is unknown, missing or invalid. `name` prefixes the key in the message, as in `recipe.patch`.
    """
    return parse_value(record_type, values, name)


def parse_value(annotation: Any, value: Any, name: str) -> Any:
    """Convert `value` to the type `annotation`, or raise an `InputError` that calls it `name`."""
    try:
        return _get_adapter(annotation).validate_python(value, extra="forbid")
    except ValidationError as error:
        # A misspelled key is also a missing key, and the spelling suggestion is the more useful message.
        details = min(error.errors(), key=lambda details: details["type"] not in _UNKNOWN_KEY_ERROR_TYPES)
        raise _convert_error(details, annotation, name) from None


def parse_choice(choices: Collection[str], value: Any, name: str) -> str:
    """Return the entry of the lowercase `choices` that equals `value` in any case. `name` is for the error message."""
    text = parse_value(String, value, name).strip()
    if text.lower() not in choices:
        raise create_unknown_name_error(name, text, choices)
    return text.lower()


def validate_keys(values: Mapping[Any, Any], known_keys: Collection[str]) -> None:
    """Raise an `InputError` with a spelling suggestion if `values` has a key outside `known_keys`."""
    for key in values:
        if key not in known_keys:
            raise create_unknown_name_error("key", str(key), known_keys)


@functools.cache
def _get_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _convert_error(details: ErrorDetails, annotation: Any, root_name: str) -> InputError:
    error_type, location, context = details["type"], details["loc"], details.get("ctx", {})
    name, actual = _format_location(root_name, location), reprlib.repr(details["input"])
    if error_type == "value_error":  # raised by a record's __post_init__
        return InputError(str(context["error"]))
    if error_type in _UNKNOWN_KEY_ERROR_TYPES:
        keys = _list_keys(annotation, location[:-1])
        return create_unknown_name_error("key", name, (_format_location(root_name, (*location[:-1], k)) for k in keys))
    if error_type in ("enum", "literal_error"):
        return create_unknown_name_error(name, str(details["input"]), re.findall("'(.*?)'", context["expected"]))
    if error_type == "missing":
        return InputError(f"{name} is missing" + (f" from {actual}" if isinstance(location[-1], int) else ""))
    if error_type in _EXPECTED_BY_ERROR_TYPE:
        return InputError(f"{name} must be {_EXPECTED_BY_ERROR_TYPE[error_type]}, got {actual}")
    requirement = re.sub(r"^\w+ should| after validation.*", "", details["msg"])
    return InputError(f"{name} must{requirement}, got {actual}")


def _format_location(root_name: str, location: Sequence[int | str]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return f"{root_name}{path}".lstrip(".") or "the file"


def _list_keys(annotation: Any, location: Sequence[int | str]) -> list[str]:
    """Return the field names of the dataclass that is nested in `annotation` at `location`."""
    if not dataclasses.is_dataclass(annotation):  # a container, an Annotated or a union
        return [key for argument in typing.get_args(annotation) for key in _list_keys(argument, location)]
    field_types = typing.get_type_hints(annotation)
    keys = [part for part in location if part in field_types]
    if not keys:
        return list(field_types)
    return _list_keys(field_types[str(keys[0])], location[location.index(keys[0]) + 1 :])
