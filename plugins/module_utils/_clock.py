"""Deadlines and timestamps."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from datetime import datetime, timezone


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.remaining == 0

    def attempts(self, first: float = 0.1, longest: float = 2.0) -> Iterator[int]:
        """Yields at once, then after growing pauses, and a last time at the deadline."""
        attempt, pause = 0, first
        while True:
            yield attempt
            if self.passed:
                return
            time.sleep(min(pause, self.remaining))
            attempt, pause = attempt + 1, min(pause * 1.5, longest)


def parse_time(stamp: str) -> float:
    """Seconds since the epoch, to the whole second, from an RFC 3339 timestamp."""
    return datetime.fromisoformat(re.sub(r"\.[0-9]+", "", stamp).replace("Z", "+00:00")).timestamp()


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def spoken(seconds: float) -> str:
    """A length of time, as roughly as a person would say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
