"""Commands, systemd and the kernel."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
from collections.abc import Sequence

from .._errors import MusterError
from . import layout

# sudo's secure_path on the RHEL family leaves out /usr/local.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def which(program: str) -> str | None:
    return shutil.which(program, path=PATH)


def environment() -> dict[str, str]:
    return {**os.environ, "PATH": PATH, "LC_ALL": "C"}


def run(*command: str, timeout: float = 120) -> str:
    try:
        done = subprocess.run(
            command, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False
        )
    except OSError as error:
        raise MusterError(f"{command[0]} cannot be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise MusterError(f"'{' '.join(command)}' did not finish in {timeout:.0f} s.") from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-600:]
        raise MusterError(f"'{' '.join(command)}' failed: {said.rstrip('.') or done.returncode}.")
    return done.stdout.decode(errors="replace")


def attempt(*command: str) -> str | None:
    """The command's output, or None if it fails."""
    try:
        return run(*command)
    except MusterError:
        return None


def read(path: str) -> str:
    """A file's text, empty if there is none."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def matching(pattern: str, root: str = "") -> list[str]:
    """The paths that match, as the host whose files are under `root` would name them."""
    return sorted(path[len(root) :] for path in glob.glob(glob.escape(root) + pattern))


def glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):
        return None


def units(names: Sequence[str]) -> dict[str, dict[str, str]]:
    wanted = "ActiveState,UnitFileState,MainPID"
    blocks = run("systemctl", "show", f"--property={wanted}", *names).strip().split("\n\n")
    return {
        name: dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
        for name, block in zip(names, blocks)
    }


def _sysctl_file(name: str) -> str:
    return "/proc/sys/" + name.replace(".", "/")


def unset_sysctls() -> list[str]:
    return [name for name in layout.SYSCTLS if read(_sysctl_file(name)).strip() != "1"]


def absent_modules() -> list[str]:
    """Judged by what they provide, because modprobe fails for a module that is built in but not indexed."""
    present = {"br_netfilter": os.path.isdir("/proc/sys/net/bridge"), "overlay": "overlay" in read("/proc/filesystems")}
    return [module for module in layout.MODULES if not present[module]]


def prepare_kernel() -> None:
    for module in absent_modules():
        run("modprobe", module)
    for name in unset_sysctls():
        with open(_sysctl_file(name), "w", encoding="ascii") as file:
            file.write("1")
