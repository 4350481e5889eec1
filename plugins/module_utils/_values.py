"""Turns option values, as people type them, into typed values.

Every parser takes the value and the option's name, and raises InputError naming that option.
INI inventories and `-e key=value` deliver everything as text, so each parser accepts its type's text form too.
"""

from __future__ import annotations

import ast
import datetime
import difflib
import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from ._errors import InputError

BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "f", "0"), False),
}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST_DURATION = 3650 * _SECONDS["d"]
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


def kind_of(value: object) -> str:
    """Names a value's type in a user's words, for errors that must not echo the value."""
    kinds: tuple[tuple[Any, str], ...] = (
        (type(None), "nothing"),
        (bool, "a boolean"),
        ((int, float), "a number"),
        (str, "text"),
        (datetime.date, "a date"),
        (Mapping, "a map"),
        (Sequence, "a list"),
    )
    return next((words for kind, words in kinds if isinstance(value, kind)), f"a {type(value).__name__}")


def quoted(value: object) -> str:
    """A value as an error shows it: quoted, on one line, and short."""
    shown = repr(str(value))
    return shown if len(shown) <= 80 else f"{shown[:76]}...{shown[0]}"


def listed(names: Iterable[str], most: int = 8) -> str:
    """Names for a sentence, cut short when there are many."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def suggestion(word: str, known: Collection[str]) -> str:
    """The remedy for a word that is not among the known ones."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower()[:100], by_lower, n=1)
    return f"Did you mean '{by_lower[close[0]]}'?" if close else f"Use one of: {', '.join(sorted(known))}."


def text(value: object, option: str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (str, int)):
        return str(value)
    if isinstance(value, float):
        raise InputError(option, "YAML read this as a decimal number, which loses digits (1.30 becomes 1.3); quote it.")
    if isinstance(value, datetime.datetime):
        raise InputError(option, "YAML read this as a time, which loses its spelling; quote it.")
    if isinstance(value, datetime.date):
        return value.isoformat()
    raise InputError(option, f"must be text, but is {kind_of(value)}. Write it as a quoted string.")


def looks_remote(path: str) -> bool:
    """As host:path, a URL or a share does."""
    return bool(re.match(r"[^/]*:|//|\\\\", path.strip()))


def boolean(value: object, option: str) -> bool:
    word = str(value).strip().lower()
    if word not in BOOLEANS:
        raise InputError(option, f"{quoted(value)} is not a boolean. Write true or false.")
    return BOOLEANS[word]


def integer(value: object, option: str, *, minimum: int = 0, maximum: int = 2**31 - 1) -> int:
    match = re.fullmatch(r"([+-]?[0-9]{1,30})(\.0+)?", str(value).strip())
    if not match:
        raise InputError(
            option, f"{quoted(value)} is not a whole number. Write digits only, such as {max(minimum, 1)}."
        )
    number = int(match[1])
    if not minimum <= number <= maximum:
        raise InputError(option, f"{number} is out of range. Use a number from {minimum} to {maximum}.")
    return number


def choice(value: object, option: str, choices: Collection[str]) -> str:
    """One of the choices, in its own spelling, whatever the letter case typed."""
    word = text(value, option).strip()
    for candidate in choices:
        if candidate.lower() == word.lower():
            return candidate
    raise InputError(option, f"{quoted(word)} is not allowed. {suggestion(word, choices)}")


@functools.cache
def time_zone(name: str, option: str) -> ZoneInfo:
    """Whatever the letter case typed. Cached, since another case takes a search of the zones' folder."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = available_timezones()
    by_name = {each.lower(): each for each in known}
    if name.lower() in by_name:
        return ZoneInfo(by_name[name.lower()])
    remedy = suggestion(name, known) if known else "Install the Python package tzdata."
    remedy = "Use an IANA name, such as UTC or Europe/Paris." if remedy.startswith("Use one") else remedy
    raise InputError(option, f"{quoted(name)} is not a known time zone. {remedy}")


def duration(value: object, option: str) -> int:
    """Seconds, from a number of them or from text such as 90s, 5m or 1h30m."""
    written = re.sub(r"(?<=[0-9]) +(?=[a-z])|(?<=[a-z]) +", "", str(value).strip().lower())
    number = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
    if re.fullmatch(number, written):
        written += "s"
    if not re.fullmatch(rf"(?:{number}[dhms]){{1,4}}", written):
        raise InputError(
            option, f"{quoted(value)} is not a duration. Write seconds, or a form such as 90s, 5m or 1h30m."
        )
    seconds = sum(Decimal(amount) * _SECONDS[unit] for amount, unit in re.findall(rf"({number})(.)", written))
    if seconds != int(seconds) or seconds > _LONGEST_DURATION:
        raise InputError(option, f"{quoted(value)} is out of range. Use whole seconds, and at most ten years.")
    return int(seconds)


def timeout(value: object, option: str) -> int:
    seconds = duration(value, option)
    if not seconds:
        raise InputError(option, "is zero, which leaves no time at all. Give a duration such as 10m.")
    return seconds


def quantity(value: object, option: str) -> Decimal:
    """A Kubernetes quantity (500m, 2Gi, 1e3) in base units."""
    match = re.fullmatch(
        r"\+?((?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?)(\w*)", str(value).strip()
    )
    if not match or match[2] not in _SUFFIXES:
        raise InputError(option, f"{quoted(value)} is not a quantity. Write a form such as 2, 500m, 256Mi or 1Gi.")
    return Decimal(match[1]) * _SUFFIXES[match[2]]


def _decoded(value: object) -> object:
    """A list or map that arrived as its JSON or Python spelling; anything else unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for decode in (json.loads, ast.literal_eval):
            try:
                return decode(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
    return value


def mapping(value: object, option: str, *, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A map with text keys. Nothing counts as empty. With `keys`, any other key is refused."""
    value = _decoded(value)
    if value is None or value in ("", []):
        return {}
    if not isinstance(value, Mapping):
        raise InputError(option, f"must be a map, but is {kind_of(value)}. Write it as {{key: value}}.")
    result = {text(key, f"a key of {option}"): item for key, item in value.items()}
    for key in result:
        if keys is not None and key not in keys:
            raise InputError(option, f"has the unknown key {quoted(key)}. {suggestion(key, keys)}")
    return result


def sequence(value: object, option: str, *, commas: bool = False) -> list[Any]:
    """A list. Nothing counts as empty, and a lone item as a list of one. With `commas`, text is split at them."""
    value = _decoded(value)
    if value is None or value in ("", {}):
        return []
    if isinstance(value, str):
        if value.lstrip().startswith("[") and value.rstrip().endswith("]"):
            raise InputError(option, 'is text that only looks like a list. Quote its items, as in ["a", "b"].')
        return [part.strip() for part in value.split(",") if part.strip()] if commas else [value]
    return list(value) if isinstance(value, Sequence) else [value]


def list_or_map(value: object, option: str, *, commas: bool = False) -> list[Any] | dict[str, Any]:
    """For options that take either form."""
    value = _decoded(value)
    return mapping(value, option) if isinstance(value, Mapping) else sequence(value, option, commas=commas)


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` laid deeply over `base`. Maps merge; anything else replaces."""
    result = dict(base)
    for key, value in over.items():
        below = result.get(key)
        result[key] = merged(below, value) if isinstance(below, Mapping) and isinstance(value, Mapping) else value
    return result


def merge_patch(
    base: Mapping[str, Any], patch: Mapping[str, Any], merge_lists: Callable[[str, Any, list[Any]], list[Any]]
) -> dict[str, Any]:
    """As in a Kubernetes patch: maps merge, null removes, and anything else replaces. Neither argument is changed.

    A list in the patch becomes what `merge_lists` makes of its field's name, the value below it, and itself.
    """
    result = dict(base)
    for field, value in patch.items():
        below = result.get(field)
        if value is None:
            result.pop(field, None)
        elif isinstance(value, Mapping):
            result[field] = merge_patch(below if isinstance(below, Mapping) else {}, value, merge_lists)
        else:
            result[field] = merge_lists(field, below, value) if isinstance(value, list) else value
    return result


@dataclass(frozen=True)
class Version:
    """A Kubernetes version. One with no patch number stands for any release of its minor."""

    major: int
    minor: int
    patch: int | None = None

    @classmethod
    def parse(cls, value: object, option: str) -> Version:
        """Takes 1.34, 1.34.3 and v1.34.3, and drops a build suffix such as -eks-1 or +k3s1."""
        pattern = r"[vV]?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4})(?:[-+]\S*)?)?"
        match = re.fullmatch(pattern, text(value, option).strip())
        if not match:
            raise InputError(option, f'{quoted(value)} is not a version. Write a form such as "1.34" or "1.34.3".')
        return cls(int(match[1]), int(match[2]), None if match[3] is None else int(match[3]))

    @property
    def series(self) -> tuple[int, int]:
        return (self.major, self.minor)

    @property
    def order(self) -> tuple[int, int, int]:
        return (self.major, self.minor, self.patch or 0)

    def move_to(self, other: Version) -> str:
        """For a plan."""
        is_older = other.series < self.series or (other.patch is not None and other.order < self.order)
        return f"{'downgrade from' if is_older else 'version'} {self} to {other}"

    def admits(self, release: Version) -> bool:
        return self.series == release.series and self.patch in (None, release.patch)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}" + ("" if self.patch is None else f".{self.patch}")
