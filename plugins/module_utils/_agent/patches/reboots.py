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
#: Such as 4.18.0-553.5.1.el8_10.x86_64, or 5.14.0-503.el9.aarch64+64k.
_RPM_KERNEL = re.compile(r"(?P<version>[^-]+)-(?P<release>[^-]+)\.(?P<flavour>(?:x86_64|aarch64|ppc64le|s390x)\b.*)")
#: Such as 6.1.0-10-cloud-amd64, 6.6.51+rpt-rpi-v8, or 6.1.0-rpi7-rpi-2712.
_DEB_KERNEL = re.compile(r"(\d[^-]*(?:-rc\d+)?)(?:-((?:rpi)?\d[^-]*))?(?:-(.*))?")
_Order = tuple[tuple[object, ...], tuple[object, ...]]


def boot_id() -> str:
    return system.read("/proc/sys/kernel/random/boot_id").strip()


def _release(name: str) -> tuple[str, _Order]:
    """A kernel's flavour, such as cloud-amd64 or rpi-v8, and its place in the order of its package manager."""
    if found := _RPM_KERNEL.fullmatch(name):
        # The words of the release tell a real-time, UEK or ELRepo kernel from the distribution's usual one.
        words = re.findall(r"[a-z]+", found["release"])
        return " ".join([*words, found["flavour"]]), (_rpm_order(found["version"]), _rpm_order(found["release"]))
    found = _DEB_KERNEL.fullmatch(name)
    version, revision, flavour = found.groups("") if found else ("", "", name)
    return flavour, (_dpkg_order(version.replace("-rc", "~rc")), _dpkg_order(revision))


def _rpm_order(text: str) -> tuple[object, ...]:
    """As rpmvercmp: by runs of digits or of letters, and digits are newer than letters."""
    return tuple((1, int(run), "") if run.isdigit() else (0, 0, run) for run in re.findall(r"\d+|[A-Za-z]+", text))


def _dpkg_order(text: str) -> tuple[object, ...]:
    """As deb-version(7): by text and numbers in turn. In text, ~ comes first, then its end, letters, and the rest."""
    return tuple(
        ((*(-1 if char == "~" else ord(char) + 256 * (not char.isalpha()) for char in between), 0), int(number or 0))
        for between, number in re.findall(r"(\D*)(\d*)", text)
    )


def newer_kernel(running: str, installed: list[str]) -> str | None:
    """Only one of the running kernel's flavour, since a boot loader need not prefer another."""
    flavour, order = _release(running)
    newer = [name for name in installed if _release(name)[0] == flavour and _release(name)[1] > order]
    return max(newer, key=_release, default=None)


def need(running: str, root: str = "") -> str:
    """Why it needs one. Empty if it does not, or if nothing can tell."""
    if system.matching("/run/reboot-required", root):
        asking = sorted(set(system.read(f"{root}/run/reboot-required.pkgs").split()))
        return f"{', '.join(asking[:3])} asked for it" if asking else "/run/reboot-required exists"
    tool = system.which("needs-restarting")
    if tool and (answer := _says_reboot(tool)) is not None:
        return "needs-restarting says so" if answer else ""
    kernels = [path.partition("vmlinuz-")[2] for path in system.matching("/boot/vmlinuz-[0-9]*", root)]
    newer = newer_kernel(running, [name for name in kernels if "rescue" not in name])
    return f"kernel {newer} is installed, and {running} runs" if newer else ""


def _says_reboot(tool: str) -> bool | None:
    """None if it fails. Its errors have the same exit status as its yes."""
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
        return None
    if done.returncode == _NEEDS_RESTARTING and b"reboot" in done.stdout.lower():
        return True
    return None if done.returncode else False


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
