"""Whether this host can carry a lab, and the packages and kernel modules that it needs for one."""

from __future__ import annotations

import os
import platform
import shutil
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from .._errors import MusterError
from . import machines
from .shell import run, search_path
from .spec import Lab

#: Each package, by a file or a command that shows it is there.
PACKAGES = {
    "podman": "podman",
    "runc": "runc",
    "mmdebstrap": "mmdebstrap",
    "iproute2": "ip",
    "iptables": "iptables",
    "openssh-client": "ssh-keygen",
    "netavark": "/usr/lib/podman/netavark",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
    "busybox-static": "/usr/share/doc/busybox-static",
}
BRIDGE_SETTINGS = Path("/proc/sys/net/bridge")
GIB = 1 << 30
LEAST_MEMORY_GIB = 3
LEAST_DISK_GIB = 5


def missing_packages() -> list[str]:
    return [
        package
        for package, sign in PACKAGES.items()
        if not (os.path.exists(sign) if sign.startswith("/") else shutil.which(sign, path=search_path()))
    ]


def install(packages: list[str]) -> None:
    apt = ("apt-get", "--quiet", "--yes", "-o", "DPkg::Lock::Timeout=300")
    env = {"DEBIAN_FRONTEND": "noninteractive"}
    # One unrelated source that is down fails the update, and need not stop the lab.
    run(*apt, "update", env=env, timeout=600, check=False)
    run(*apt, "install", "--no-install-recommends", *packages, env=env, timeout=1800)


def load_modules(modules: list[str]) -> None:
    """The machines share this kernel, and cannot load into it what their kubelets need."""
    for module in modules:
        run("modprobe", module)
    if "br_netfilter" in modules:
        # Loading it sends the traffic of the host's own bridges through its firewall. Each machine has its own switch.
        for switch in BRIDGE_SETTINGS.glob("bridge-nf-call-*"):
            switch.write_text("0")


def check_fit(lab: Lab) -> None:
    """Names every problem at once."""
    if platform.system() != "Linux":
        raise MusterError(f"The lab needs Linux, and this host runs {platform.system()}. Use a Debian or Ubuntu VM.")
    problems = []
    if os.geteuid() != 0:
        problems.append("It needs root: run as root, or as a user with sudo (--ask-become-pass).")
    elif not _may_administer():
        problems.append("Root lacks CAP_SYS_ADMIN or CAP_NET_ADMIN here, as in a container. Use a VM or a machine.")
    if (missing := missing_packages()) and not shutil.which("apt-get"):
        problems.append(f"It needs {', '.join(missing)}, and installs them only with apt. Use Debian or Ubuntu.")
    # A machine sold with 3 GiB reports a little less.
    if (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB) < LEAST_MEMORY_GIB * 0.9:
        problems.append(f"It needs {LEAST_MEMORY_GIB} GiB of memory, and the host has {memory:.1f}.")
    if (disk := shutil.disk_usage("/var/lib").free / GIB) < LEAST_DISK_GIB:
        problems.append(f"It needs {LEAST_DISK_GIB} GiB free under /var/lib, and there are {disk:.1f}.")
    own_bridge = machines.bridge(lab) if os.geteuid() == 0 else None
    problems += [
        f"lab_subnet {lab.subnet} overlaps the host's route to {network} on {device}. Choose another."
        for device, network in routes(Path("/proc/net/route").read_text())
        if device != own_bridge and network.prefixlen >= 8 and network.overlaps(lab.subnet)
    ]
    if problems:
        raise MusterError("This host cannot carry the lab. " + " ".join(problems))


def routes(table: str) -> list[tuple[str, IPv4Network]]:
    """Devices and destinations, from the text of /proc/net/route."""

    def address(word: str) -> IPv4Address:
        return IPv4Address(bytes.fromhex(word)[::-1])

    rows = (line.split() for line in table.splitlines()[1:])
    return [(row[0], IPv4Network(f"{address(row[1])}/{address(row[7])}", strict=False)) for row in rows]


def _may_administer() -> bool:
    net_admin, sys_admin = 12, 21
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return all(int(status["CapEff"], 16) >> bit & 1 for bit in (net_admin, sys_admin))
