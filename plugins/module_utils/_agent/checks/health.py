"""Waits for a service that was just started, and says why if it does not come up."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Iterable

from ..._clock import Deadline
from ..._errors import MusterError
from ..._processes import started
from .. import layout, system
from ..containers.runtime import Runtime
from ..model import ContainerdNotes, KubeletNotes
from . import probe, progress

# The kubelet answers healthz before its container manager starts, and a bad setting may still kill it there.
# That manager's last step opens this socket, whatever the root directory.
_LAST_SOCKET = f"{layout.KUBELET_HOME}/device-plugins/kubelet.sock"
_SETTLE_TIMEOUT = 15


def telling_lines(journal: Iterable[str], most: int = 4) -> list[str]:
    """The last distinct errors, fatal ones alone if there are any."""
    lines = [line.strip() for line in journal if line.strip()]
    fatal = r"command failed|Failed to start|^F\d{4} |^Error: |^panic|level=fatal|failed to load (plugin .*cri|TOML)"
    # etcd follows these with a page of usage.
    bad_flag = r"^flag provided but not defined|^invalid .*value .* for (flag )?-"
    for pattern in (fatal, bad_flag, r"^E\d{4} |level=error", r"."):
        chosen = [re.sub(r"^[A-Z]\d{4} [\d:.]+ +\d+ \S+\] ", "", line) for line in lines if re.search(pattern, line)]
        if chosen:
            return [line[:600] for line in dict.fromkeys(reversed(chosen))][:most][::-1]
    return []


def journal(unit: str, since: float) -> list[str]:
    system.attempt("journalctl", "--sync")
    said = system.attempt("journalctl", f"_SYSTEMD_UNIT={unit}", f"--since=@{since:.6f}", "-n", "2000", "-o", "cat")
    return (said or "").splitlines()


def _failure(unit: str, what: str, since: float) -> MusterError:
    lines = telling_lines(journal(unit, since))
    said = "".join(f"\n  {line}" for line in lines) or f" nothing; see journalctl -u {unit}."
    return MusterError(f"{unit} {what}. Its journal says:{said}")


def _wait(unit: str, missing: Callable[[], str | None], since: float, timeout: float) -> None:
    """`missing` says what is not true yet. A service that exits meanwhile fails at once."""
    pid = int(system.units([unit])[unit]["MainPID"])
    lacking, deadline = None, Deadline(timeout, lambda: progress.is_busy(pid))
    for _attempt in deadline.attempts(first=0.05, longest=0.2):
        lacking = missing()
        if not pid or not started(pid):
            raise _failure(unit, "exited as it started", since)
        if lacking is None:
            return
    raise _failure(unit, f"is not healthy after {deadline.elapsed:.0f} s: {lacking}", since)


def runtime(notes: ContainerdNotes, since: float, timeout: float) -> None:
    cri = Runtime(notes.get("endpoint", layout.CONTAINERD_ENDPOINT))

    def missing() -> str | None:
        try:
            cri.images()
        except MusterError as error:
            if "unknown service" in str(error):
                raise _failure(layout.CONTAINERD, "runs without its CRI plugin", since) from None
            return f"its CRI does not answer ({error})"
        return None

    _wait(layout.CONTAINERD, missing, since, timeout)


def _listens(address: str | tuple[str, int]) -> bool:
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as connection:
        connection.settimeout(1)
        return connection.connect_ex(address) == 0


def api_proxy(_notes: object, since: float, timeout: float) -> None:
    def missing() -> str | None:
        return None if _listens(("127.0.0.1", layout.API_PROXY_PORT)) else "it does not listen"

    _wait(f"{layout.API_PROXY}.service", missing, since, timeout)


def stays_up(name: str, seconds: float) -> Callable[[object, float, float], None]:
    """For a service that answers no question, and exits at once if it cannot work."""

    def wait(_notes: object, since: float, timeout: float) -> None:
        settling = Deadline(min(seconds, timeout))
        _wait(f"{name}.service", lambda: None if settling.passed else "it is still starting", since, timeout)

    return wait


def kubelet(notes: KubeletNotes, since: float, timeout: float) -> None:
    settling = Deadline(min(_SETTLE_TIMEOUT, timeout / 2))

    def missing() -> str | None:
        if not probe.healthz(*notes["healthz"]):
            return "healthz does not answer"
        if not _listens(_LAST_SOCKET) and not settling.passed:
            return "it is still starting"
        if not notes["probe"] or notes.get("control_plane"):
            return None
        api = probe.api_server(notes["probe"], notes["node_name"])
        if "error" in api:
            return f"it cannot reach the API server ({api['error']})"
        if "refused" not in api:
            return "it has no client certificate, so the bootstrap token was refused or its request was not approved"
        if api["refused"]:
            return "the API server refuses its client certificate"
        return "its Node is not registered" if notes["registers"] and not api.get("node") else None

    _wait(layout.KUBELET, missing, since, timeout)
