"""Tells a misspelt variable from one that belongs to another tool."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import takewhile

from ._errors import InputError

#: Words in their own right that are one slip from our prefixes.
_OTHER_WORDS = ("master_", "container_", "containers_")


def slip_of(name: str, known: Iterable[str]) -> str | None:
    """The known name that differs only in letter case, in one letter, or by two letters that are swapped."""
    if name.lower().startswith(_OTHER_WORDS):
        return None
    return next((meant for meant in known if _one_slip_apart(name.lower(), meant)), None)


def _one_slip_apart(typed: str, meant: str) -> bool:
    if abs(len(typed) - len(meant)) > 1:
        return False
    alike = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(typed, meant)))
    one, other = typed[alike:], meant[alike:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or other[1:] in (one, one[1:]) or one[1:] == other


def is_task_result(value: object) -> bool:
    """Playbooks register results under names such as kubelet_stat."""
    return isinstance(value, Mapping) and "changed" in value


def misspelt(name: str, meant: str, owner: str) -> InputError:
    return InputError(
        name,
        f"is not a variable of {owner}, and {meant} is not set. Did you mean {meant}? Correct the name, or set "
        f"{meant} too if {name} is for something else.",
    )
