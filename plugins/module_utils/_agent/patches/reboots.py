"""Whether a host needs a reboot, and whether it has had one."""

from __future__ import annotations

import re
import subprocess
import time

from ..._clock import Deadline
from ..._errors import MusterError
from .. import layout, system
from ..checks import health
from ..record import HostRecord

_NEEDS_RESTARTING = 1


def boot_id() -> str:
    return system.read("/proc/sys/kernel/random/boot_id").strip()


def _release(name: str) -> tuple[str, tuple[int, ...]]:
    """A kernel's flavour, such as cloud-amd64, and its numbers."""
    found = re.fullmatch(r"(.*?\d\w*?)(?:-([a-z][\w-]*))?", name)
    numbers, flavour = found.groups("") if found else (name, "")
    return flavour, tuple(map(int, re.findall(r"\d+", numbers)))


def newer_kernel(running: str, installed: list[str]) -> str | None:
    """Only one of the running kernel's flavour, since a boot loader need not prefer another."""
    flavour, numbers = _release(running)
    newer = [name for name in installed if _release(name)[0] == flavour and _release(name)[1] > numbers]
    return max(newer, key=_release, default=None)


def need(running: str, root: str = "") -> str:
    """Why it needs one. Empty if it does not, or if nothing can tell."""
    if system.matching("/run/reboot-required", root):
        asking = sorted(set(system.read(f"{root}/run/reboot-required.pkgs").split()))
        return f"{', '.join(asking[:3])} asked for it" if asking else "/run/reboot-required exists"
    if tool := system.which("needs-restarting"):
        return "needs-restarting says so" if _says_reboot(tool) else ""
    kernels = [path.partition("vmlinuz-")[2] for path in system.matching("/boot/vmlinuz-[0-9]*", root)]
    newer = newer_kernel(running, [name for name in kernels if "rescue" not in name])
    return f"kernel {newer} is installed, and {running} runs" if newer else ""


def _says_reboot(tool: str) -> bool:
    """Its errors have the same exit status as its yes."""
    try:
        done = subprocess.run(
            [tool, "-r"],
            env=system.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == _NEEDS_RESTARTING and b"reboot" in done.stdout.lower()


def await_services(timeout: float) -> None:
    """ssh is up before they are."""
    record, deadline = HostRecord.load(), Deadline(timeout)
    if not record.kubelet:
        return
    for _attempt in deadline.attempts(longest=0.5):
        if system.units([layout.KUBELET])[layout.KUBELET]["ActiveState"] == "active":
            # The API is not asked, since it may run on this very host.
            health.kubelet({**record.kubelet, "control_plane": True}, time.time() - timeout, timeout)
            return
    raise MusterError(f"its kubelet has not started within {timeout:.0f} s. See systemctl status kubelet there")
