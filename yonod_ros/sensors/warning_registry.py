"""The current problems of one camera: listed in its diagnostics while they last, and logged once."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

TTL_S = 3.0
MAX_LOGGED_PER_SUBJECT = 20  # a source whose message keeps changing must not flood the log
# Quoted names and topics are matched first, so that their digits are not taken for measurements.
_NAME_OR_NUMBER = re.compile(r"((?<!\w)'[^']*'|/[\w/]+)|-?[\d.]+")


class WarningRegistry:
    """`log_prefix` names the camera in the log. Times are seconds on the owner's clock; see `set_time`."""

    def __init__(self, log_prefix: str = "") -> None:
        self.logged_messages: list[str] = []
        self._log_prefix = log_prefix
        self._now = 0.0
        self._is_suppressed = False
        self._logged_patterns: dict[str, set[str]] = defaultdict(set)
        self._latest: dict[str, tuple[str, float]] = {}

    def set_time(self, now: float) -> None:
        self._now = now

    @contextmanager
    def suppress_warnings(self, is_suppressed: bool) -> Iterator[None]:
        """Discard the warnings that the block adds, if `is_suppressed`."""
        self._is_suppressed = is_suppressed
        try:
            yield
        finally:
            self._is_suppressed = False

    def add_warning(self, subject: str, detail: str) -> None:
        """Replace the warning about `subject`. Log it, unless one that differs only in its numbers has been logged."""
        if self._is_suppressed:
            return
        message = f"{subject}: {detail}"
        self._latest[subject] = (message, self._now)
        pattern, patterns = _NAME_OR_NUMBER.sub(r"\1", detail), self._logged_patterns[subject]
        if pattern not in patterns and len(patterns) < MAX_LOGGED_PER_SUBJECT:
            patterns.add(pattern)
            self.logged_messages.append(message)
            logger.warning("%s%s", self._log_prefix, message)

    def list_active_warnings(self) -> list[str]:
        """Return the warnings that were added within the last `TTL_S` seconds."""
        return [message for message, added_at in self._latest.values() if 0 <= self._now - added_at <= TTL_S]
