"""Runs ip, wg and iptables."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable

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
