"""Keeps two runs from changing one control plane. It is on the hosts, since there may be no API server to hold it."""

from __future__ import annotations

import json
import time

from ..._errors import MusterError
from .. import files, layout, system
from .member_record import write_private

#: How long the lock outlasts a step, for a controller that has died.
LIFETIME = 15 * 60


def _now() -> float:
    """The same for every process, and not moved when the clock is set. A reboot empties /run."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _stored() -> tuple[str | None, float]:
    try:
        name, until = json.loads(system.read(layout.RUN_LOCK))
        return str(name), float(until)
    except (ValueError, TypeError):
        return None, 0


def holder() -> str | None:
    name, until = _stored()
    return name if until > _now() else None


def take(run: str, *, dead: str | None = None) -> None:
    """`dead` is a holder that the controller knows to have ended."""
    if holder() not in (None, run, dead):
        raise MusterError(
            "Another run is changing this control plane, and has locked its hosts. Wait for it to end, and run again."
        )
    write_private(layout.RUN_LOCK, json.dumps([run, _now() + LIFETIME]))


def renew(run: str) -> None:
    if _stored()[0] != run:
        raise MusterError("This run has lost its lock on the host, to another run or a reboot. Run again to finish.")
    take(run)


def release(run: str) -> None:
    if _stored()[0] == run:
        files.discard(layout.RUN_LOCK)
