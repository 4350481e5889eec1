"""Runs ip, wg and iptables, and writes to the journal."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterable
from functools import lru_cache

_TIMEOUT = 60


class Failure(Exception):
    """Its text is for the journal."""


def run(command: str, lines: Iterable[str] = ()) -> str:
    """`lines` are its input."""
    try:
        text = "".join(f"{line}\n" for line in lines)
        done = subprocess.run(
            command.split(), input=text, capture_output=True, text=True, timeout=_TIMEOUT, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"'{command}' failed: {error}") from None
    if done.returncode:
        raise Failure(f"'{command}' failed: {' '.join(done.stderr.split())[:400]}")
    return done.stdout


def attempt(command: str, lines: Iterable[str] = ()) -> str | None:
    try:
        return run(command, lines)
    except Failure:
        return None


def batch(program: str, lines: Iterable[str]) -> None:
    """A line that fails, for one peer, must not cut off the others."""
    try:
        run(f"{program} -force -batch -", lines)
    except Failure as error:
        say(error)


def say(text: object) -> None:
    _say_once(str(text), int(time.monotonic() // 60))


@lru_cache(maxsize=16)
def _say_once(text: str, _minute: int) -> None:
    print(text, file=sys.stderr, flush=True)
