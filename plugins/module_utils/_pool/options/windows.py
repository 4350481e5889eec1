"""Maintenance windows: the times at which a pool's nodes may be disrupted."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from ... import _values as values
from ..._errors import InputError

MOST_WINDOWS = 50
_EXAMPLE = "Write days, times and a time zone, such as 'Sat 22:00-02:00 Europe/Paris' or 'Mon-Fri 01:00-05:00 UTC'."
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_A_DAY = 24 * 60
_FORM = re.compile(r"([^0-9]*?) ?([0-9]{1,2}):([0-9]{2}) ?- ?([0-9]{1,2}):([0-9]{2})(?: (\S+))?")


@dataclass(frozen=True)
class Window:
    """Open while the zone's wall clock shows a time in it, also on the days on which the clocks change."""

    #: The days on which it opens. Monday is 0.
    days: frozenset[int]
    #: Minutes after midnight. An end before the start is on the next day.
    start: int
    end: int
    zone: str
    text: str = field(compare=False)

    @classmethod
    def parse(cls, value: object, option: str) -> Window:
        if not isinstance(value, str):
            raise InputError(option, f"must be one line of text, but is {values.kind_of(value)}. {_EXAMPLE}")
        text = " ".join(value.replace("\N{EN DASH}", "-").split())
        match = _FORM.fullmatch(text) if len(text) < 200 else None
        if not match:
            raise InputError(option, f"{values.quoted(text)} is not a window. {_EXAMPLE}")
        if not match[6]:
            raise InputError(option, f"{values.quoted(text)} has no time zone. Add one, such as UTC or Europe/Paris.")
        start, end = int(match[2]) * 60 + int(match[3]), int(match[4]) * 60 + int(match[5])
        if max(int(match[3]), int(match[5])) > 59 or start >= _MINUTES_A_DAY or end > _MINUTES_A_DAY:
            raise InputError(option, f"{values.quoted(text)} holds a time that no clock shows. Use 00:00 to 24:00.")
        if start == end:
            raise InputError(option, f"{values.quoted(text)} ends as it starts. For whole days, write 00:00-24:00.")
        return cls(_days(match[1], option), start, end, match[6], text)

    def time_zone(self, option: str = "windows") -> ZoneInfo:
        """Not checked by `parse`, so that a stored pool also opens on a controller that lacks its zone."""
        return values.time_zone(self.zone, option)

    def contains(self, local: datetime) -> bool:
        day, minute = local.weekday(), local.hour * 60 + local.minute
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        return (day in self.days and minute >= self.start) or ((day - 1) % 7 in self.days and minute < self.end)


def _days(written: str, option: str) -> frozenset[int]:
    def number(word: str) -> int:
        for index, name in enumerate(_DAYS):
            if len(word) >= 3 and f"{name}s".startswith(word):
                return index
        raise InputError(option, f"{values.quoted(word)} is not a day. Use Mon to Sun, as in Mon-Fri or Sat,Sun.")

    words = re.sub(r" ?- ?", "-", written.lower()).replace(",", " ").split()
    if words in ([], ["daily"], ["*"]):
        return frozenset(range(7))
    days: set[int] = set()
    for word in words:
        first, dash, last = word.partition("-")
        start, end = number(first), number(last if dash else first)
        days |= {(start + offset) % 7 for offset in range((end - start) % 7 + 1)}
    return frozenset(days)


def parse_windows(value: object, option: str) -> tuple[Window, ...]:
    written = values.sequence(value, option)
    if len(written) > MOST_WINDOWS:
        raise InputError(option, f"lists {len(written)} windows, and a pool holds {MOST_WINDOWS}. Join some of them.")
    return tuple(Window.parse(item, f"{option}[{index}]") for index, item in enumerate(written))


def is_open(windows: Collection[Window], now: float) -> bool:
    """A pool with no windows may be disrupted at any time."""
    return not windows or any(window.contains(datetime.fromtimestamp(now, window.time_zone())) for window in windows)


def next_opening(windows: Collection[Window], now: float) -> datetime:
    """In the zone of the window that opens. It tries each minute, since a change of the clocks may skip an opening."""
    zones = {window: window.time_zone() for window in windows}
    first = int(now) // 60 * 60 + 60
    minutes = range(first, first + 15 * _MINUTES_A_DAY * 60, 60)
    times = ((window, datetime.fromtimestamp(minute, zone)) for minute in minutes for window, zone in zones.items())
    return next(local for window, local in times if window.contains(local))


def next_opening_in_words(windows: Collection[Window], now: float) -> str:
    opening = next_opening(windows, now)
    return f"{opening:%a %Y-%m-%d at %H:%M} {opening.tzinfo}"
