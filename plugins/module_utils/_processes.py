"""Other processes on this machine: whether they still run, and keeping out of their way."""

from __future__ import annotations

import contextlib
import fcntl
import os

from ._clock import Deadline

#: The start of a process that runs, where the system does not show when it began.
UNKNOWN_START = "alive"


def started(pid: int) -> str | None:
    """When the process began, which tells it from a later one with its pid. None if it has ended."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", encoding="utf-8", errors="replace") as file:
        state, *more = file.read().rpartition(")")[2].split() or ["X"]
        return None if state in "ZX" else more[18]
    # There is no /proc on macOS, and with hidepid it does not show other users' processes.
    try:
        os.kill(pid, 0)
    except PermissionError:
        return UNKNOWN_START
    except (ProcessLookupError, OverflowError):
        return None
    return UNKNOWN_START


def take_lock(descriptor: int, timeout: float) -> bool:
    for _attempt in Deadline(timeout).attempts(first=0.02, longest=0.5):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False
