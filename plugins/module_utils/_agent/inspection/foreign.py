"""Recognises a kubelet, or a runtime config, that someone else set up."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Collection
from typing import Any

from .. import layout, system
from ..record import HostRecord

#: From the weakest. `systemctl set-property` writes to the last two.
_UNIT_DIRECTORIES = (
    *(f"{root}/systemd/system" for root in ("/lib", "/usr/lib", "/usr/local/lib", "/run", "/etc")),
    *(f"{root}/systemd/system.control" for root in ("/run", "/etc")),
)
_SIGNS = (layout.KUBECONFIG, layout.CONFIG, f"{layout.UNITS}/{layout.KUBELET}")


def flags(arguments: list[str]) -> dict[str, str | None]:
    """Values by flag. A flag that stands alone has None."""
    found: dict[str, str | None] = {}
    for argument, following in zip(arguments, [*arguments[1:], "-"]):
        if argument.startswith("-"):
            name, equals, value = argument.lstrip("-").partition("=")
            found[name.replace("_", "-")] = value if equals else None if following.startswith("-") else following
    return found


def kubelet(unit: dict[str, str]) -> dict[str, Any] | None:
    """Its version, flags and config text, read from the running process where there is one."""
    pid = unit["MainPID"]
    command = system.read(f"/proc/{pid}/cmdline").split("\0")[:-1]
    if not command and not any(map(os.path.exists, _SIGNS)):
        return None
    if command:
        binary, given = f"/proc/{pid}/exe", flags(command[1:])
    else:
        written = "\n".join(map(system.read, (f"{layout.KUBELET_HOME}/kubeadm-flags.env", "/etc/default/kubelet")))
        words = " ".join(re.findall(r"^KUBELET_\w+=\"?(.*?)\"?$", written, re.MULTILINE))
        binary, given = "kubelet", flags(shlex.split(words))
    version = (system.attempt(binary, "--version") or "").split()[-1:]
    return {"version": "".join(version), "flags": given, "config": system.read(given.get("config") or layout.CONFIG)}


def node_name(other: dict[str, Any] | None) -> str | None:
    return (other["flags"].get("hostname-override") or "").lower() if other else None


def _drop_ins(unit: str, root: str) -> dict[str, str]:
    """From the disk, since systemd lists none for a unit that does not exist yet. Of one name, the last one counts."""
    found = (path for directory in _UNIT_DIRECTORIES for path in system.matching(f"{directory}/{unit}.d/*.conf", root))
    return {path: system.read(root + path) for path in {os.path.basename(path): path for path in found}.values()}


def _sets(directive: str, text: str) -> bool:
    return re.search(rf"^\s*{directive}\s*=", text, re.MULTILINE) is not None


def overriding_drop_ins(root: str = "") -> list[str]:
    return [path for path, text in _drop_ins(layout.KUBELET, root).items() if _sets("ExecStart", text)]


def added_drop_ins(owned: Collection[str], root: str = "") -> list[str]:
    """Those that change our services without replacing the kubelet. containerd's package may bring its own."""
    kubelet = {path: text for path, text in _drop_ins(layout.KUBELET, root).items() if not _sets("ExecStart", text)}
    containerd = {
        path: text for path, text in _drop_ins(layout.CONTAINERD, root).items() if path.startswith(("/etc", "/run"))
    }
    return sorted(path for path, text in {**kubelet, **containerd}.items() if path not in owned and _sets(r"\w+", text))


def containerd_users(root: str = "") -> list[str]:
    """Docker, even while it is stopped, and whatever has containers in a namespace other than Kubernetes's."""
    tasks = system.matching("/run/containerd/io.containerd.runtime.v[12].*/*/*", root)
    namespaces = {os.path.basename(os.path.dirname(task)) for task in tasks}
    docker = "moby" in namespaces or any(system.matching(f"{each}/dockerd", root) for each in system.PATH.split(":"))
    others = [f"the containers in its namespace {name}" for name in sorted(namespaces - {"moby", "k8s.io"})]
    return ["Docker", *others] if docker else others


def edited_runtime_config(record: HostRecord) -> str | None:
    path = layout.CONTAINERD_CONFIG
    text = system.read(path)
    if not re.search(r"^\s*[^#\s]", text, re.MULTILINE):
        return None
    if path in record.owned:
        return None if record.last_good or record.digest(path) == record.owned[path]["digest"] else text
    return None if _is_packaged(path) else text


def _is_packaged(path: str) -> bool:
    """Whether the file is as its package shipped it."""
    with open(path, "rb") as file:
        content = file.read()
    shipped = re.findall(rf"^ {re.escape(path)} (\w+)", system.read("/var/lib/dpkg/status"), re.MULTILINE)
    if shipped:
        return hashlib.md5(content, usedforsecurity=False).hexdigest() in shipped
    return hashlib.sha256(content).hexdigest() in (system.attempt("rpm", "--query", "--dump", "--file", path) or "")
