"""What the last runs did, and who ran them, for `status`. A run with nothing to change leaves no entry."""

from __future__ import annotations

import contextlib
import getpass
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from .._clients.kubernetes import Cluster, path
from .._clients.system_namespace import create_in_system_namespace
from .._clock import format_time
from .._errors import MusterError
from .._labels import SYSTEM_NAMESPACE
from .lock import Holder

NAME, FORMAT = "runs", "1"
KEPT = 10
_LONGEST_TEXT = 300
_PATH = path("configmaps", NAME, namespace=SYSTEM_NAMESPACE)


@dataclass(frozen=True)
class PastRun:
    #: Tells the runs apart. It is the holder of the lock.
    holder: str
    began: str
    user: str
    playbook: str
    work: str
    #: running, succeeded or failed.
    result: str = "running"
    error: str = ""


def _user(holder: Holder) -> str:
    """AWX and sudo each know better than the process's own account who has asked."""
    with contextlib.suppress(KeyError, OSError):
        return (
            f"{os.environ.get('AWX_USER_NAME') or os.environ.get('SUDO_USER') or getpass.getuser()}@{holder.controller}"
        )
    return holder.controller


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_TEXT else f"{line[:_LONGEST_TEXT]}..."


def read(cluster: Cluster) -> list[PastRun]:
    """Oldest first."""
    return _entries((cluster.find(_PATH) or {}).get("data") or {})


def _entries(data: dict[str, str]) -> list[PastRun]:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return [PastRun(**each) for each in json.loads(data["runs"])]
    return []


def _edit(cluster: Cluster, change: Callable[[list[PastRun]], Sequence[PastRun]]) -> None:
    """No run fails for the sake of its history, and a newer release's is left as it is."""
    with contextlib.suppress(MusterError):
        stored = cluster.find(_PATH)
        data = (stored or {}).get("data") or {"format": FORMAT}
        before = _entries(data)
        if data.get("format") != FORMAT or (after := list(change(before))[-KEPT:]) == before:
            return
        body = {"metadata": (stored or {}).get("metadata") or {"name": NAME}}
        body["data"] = {"format": FORMAT, "runs": json.dumps(list(map(asdict, after)), indent=1)}
        if stored:
            cluster.replace(_PATH, body)
        else:
            create_in_system_namespace(cluster, "configmaps", body)


def begin(cluster: Cluster, holder: Holder, playbook: str, work: str) -> None:
    """Under the lock. A run that takes it more than once has one entry for all of its work."""

    def add(entries: list[PastRun]) -> list[PastRun]:
        own = entries[-1] if entries and entries[-1].holder == str(holder) else None
        if own:
            return [
                *entries[:-1],
                replace(
                    own, work=_shortened("; ".join(dict.fromkeys((*own.work.split("; "), work)))), result="running"
                ),
            ]
        return [*entries, PastRun(str(holder), format_time(cluster.now()), _user(holder), playbook, _shortened(work))]

    _edit(cluster, add)


def note(cluster: Cluster, holder: Holder, playbook: str, work: str, error: str | None) -> None:
    """For work outside the lock, once it has changed something or failed."""
    begin(cluster, holder, playbook, work)
    end(cluster, holder, error)


def end(cluster: Cluster, holder: Holder, error: str | None = None) -> None:
    """An entry that never ends is of a run that was killed."""
    ending = {"result": "succeeded" if error is None else "failed", "error": _shortened(error or "")}
    _edit(
        cluster,
        lambda entries: [
            replace(each, **ending) if (each.holder, each.result) == (str(holder), "running") else each
            for each in entries
        ],
    )
