"""Deadlines and timestamps."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

#: The most that progress adds to a deadline: so many times its length, and so many seconds.
MOST_TIMES_MORE, MOST_SECONDS_MORE = 4, 600
#: How far a host's clock may be off. Certificates are backdated by five minutes, and tokens and leases mind less.
MOST_SKEW = 120


class Deadline:
    def __init__(self, seconds: float, progress: Callable[[], bool] | None = None) -> None:
        """In `attempts`, the time during which `progress` says yes does not count, up to an outer limit."""
        self.seconds, self._progress = seconds, progress
        self._start = time.monotonic()
        self._end = self._start + seconds
        self._limit = self._end + min(MOST_TIMES_MORE * seconds, MOST_SECONDS_MORE)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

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
            began = time.monotonic()
            yield attempt
            if self.passed:
                return
            time.sleep(min(pause, self.remaining))
            if self._progress and self._progress():
                self._end = min(self._end + time.monotonic() - began, self._limit)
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
