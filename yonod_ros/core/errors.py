"""Errors that users see as one line instead of a traceback, and spelling suggestions for their messages."""

import difflib
from collections.abc import Iterable

# The similarity above which a name that might be meant for other software is more probably a misspelling.
MISSPELLING_SIMILARITY = 0.8
MAX_SUMMARY_LENGTH = 400


class InputError(ValueError):
    """A value, file or message that the user supplied is invalid. The message names the cause."""


class ModelError(InputError):
    """The model itself is invalid, so another runtime would fail too."""


def summarize_error(error: BaseException) -> str:
    """Return the message of another library's `error` as one line of limited length."""
    return " ".join(str(error).split())[:MAX_SUMMARY_LENGTH] or type(error).__name__


def find_closest_name(name: str, known_names: Iterable[str], min_similarity: float = 0.6) -> str | None:
    """Return the entry of `known_names` most similar to `name`, ignoring case, if it reaches `min_similarity` (0-1)."""
    name_by_lowercase = {known_name.lower(): known_name for known_name in known_names}
    matches = difflib.get_close_matches(name.lower(), name_by_lowercase, 1, min_similarity)
    return name_by_lowercase[matches[0]] if matches else None


def create_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for an unknown `name` of `category` (such as "camera"), with the closest of `known_names`."""
    known_names = list(known_names)
    closest_name = find_closest_name(name, known_names)
    hint = f"did you mean '{closest_name}'?" if closest_name else f"choose from {', '.join(known_names)}"
    return InputError(f"unknown {category} '{name}'; {hint}")
