"""A matrix: one pod template for many sets of variables."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from ... import _values as values
from ..._errors import InputError
from . import containers

Entry = dict[str, str]

MOST_ENTRIES = 1000
# Linux refuses an argument of more than 128 KiB, and the whole script is one.
LONGEST_SCRIPT = 100_000
_SHELL = ["/bin/sh", "-c"]
_SCRIPT_NAME = "muster-matrix"


def parse_matrix(value: object, option: str) -> tuple[Entry, ...]:
    items = values.sequence(value, option)
    if not items:
        raise InputError(option, "is empty, so nothing would run. Give an entry, or skip the task with 'when'.")
    if len(items) > MOST_ENTRIES:
        raise InputError(option, f"has {len(items)} entries, and the limit is {MOST_ENTRIES}. Split it.")
    entries = tuple(_entry(item, f"{option}[{index}]") for index, item in enumerate(items))
    if len(_script(entries).encode()) > LONGEST_SCRIPT:
        raise InputError(option, f"is over {LONGEST_SCRIPT} bytes. Split it, or put the data in a ConfigMap.")
    return entries


def _entry(value: object, option: str) -> Entry:
    entry = {}
    for key, item in values.mapping(value, option).items():
        name = containers.variable_name(key, option)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(option, f"a shell cannot set {values.quoted(name)}. Use letters, digits and '_'.")
        entry[name] = containers.variable_value(item, f"{option}.{name}")
    return entry


def _script(entries: Sequence[Entry]) -> str:
    cases = (
        f"{index}) export {' '.join(f'{name}={shlex.quote(value)}' for name, value in sorted(entry.items()))};;\n"
        for index, entry in enumerate(entries)
        if entry
    )
    return f'case "$JOB_COMPLETION_INDEX" in\n{"".join(cases)}esac\nexec "$@"'


def wrapped(command: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    """The command behind a shell that first exports the entry with the pod's index."""
    return [*_SHELL, containers.literal(_script(entries)), _SCRIPT_NAME, *command]


def unwrapped(command: Sequence[str]) -> list[str]:
    is_wrapped = list(command[:2]) == _SHELL and list(command[3:4]) == [_SCRIPT_NAME]
    return list(command[4:] if is_wrapped else command)
