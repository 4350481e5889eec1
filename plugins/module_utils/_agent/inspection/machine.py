"""What a machine's kernel, resolver and network hold that a kubelet depends on. `root` is where its files are."""

from __future__ import annotations

import contextlib
import gzip
import os
import re

from .. import layout, system

_CONTROLLERS = ("cpu", "memory", "pids")
#: Of a Raspberry Pi, from Raspberry Pi OS 12 and Ubuntu, and before.
_BOOT_LINES = ("/boot/firmware/cmdline.txt", "/boot/cmdline.txt")


def is_container(root: str = "") -> bool:
    return os.path.exists(f"{root}/run/systemd/container")


def missing_cgroups(root: str = "") -> list[str]:
    unified = f"{root}/sys/fs/cgroup/cgroup.controllers"
    if os.path.exists(unified):
        enabled = system.read(unified).split()
    else:
        enabled = re.findall(r"^(\w+)\s.*\s1$", system.read(f"{root}/proc/cgroups"), re.MULTILINE)
    return [name for name in _CONTROLLERS if name not in enabled]


def enforces_selinux(root: str = "") -> bool:
    """Now, or from the next boot."""
    now = system.read(f"{root}/sys/fs/selinux/enforce").strip()
    at_boot = re.search(r"^\s*SELINUX=\W?enforcing", system.read(f"{root}/etc/selinux/config"), re.MULTILINE | re.I)
    return now == "1" or bool(now and at_boot)


def boot_line(root: str = "") -> str | None:
    return next((path for path in _BOOT_LINES if os.path.exists(root + path)), None)


def resolv_confs(root: str = "") -> dict[str, str]:
    return {path: system.read(root + path) for path in layout.RESOLV_CONFS if os.path.exists(root + path)}


def bridge_ports(root: str = "") -> list[str]:
    return [os.path.basename(path) for path in system.matching(f"/sys/class/net/{layout.BRIDGE}/brif/*", root)]


def ssh_client(root: str = "") -> str | None:
    """The address from which this connection came. sudo drops the variable, so the processes above are asked too."""
    pid = "self"
    while pid != "0":
        if found := re.search(r"(?:^|\0)SSH_CONNECTION=([\da-f.:]+) ", system.read(f"{root}/proc/{pid}/environ")):
            return found[1]
        parent = re.search(r"^PPid:\s*(\d+)", system.read(f"{root}/proc/{pid}/status"), re.MULTILINE)
        pid = parent[1] if parent else "0"
    return None


def has_nft_queue(root: str = "") -> bool:
    """A container, or a kernel with everything built in, has no modules for modprobe to find."""
    with contextlib.suppress(OSError), gzip.open(f"{root}/proc/config.gz") as options:
        if b"CONFIG_NFT_QUEUE=y\n" in options:
            return True
    is_loaded = os.path.exists(f"{root}/sys/module/nft_queue")
    return is_loaded or system.attempt("modprobe", "--dry-run", "nft_queue") is not None
