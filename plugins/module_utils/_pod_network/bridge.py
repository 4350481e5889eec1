"""The bridge that a node's pods are on, and the CNI config that puts them there."""

from __future__ import annotations

import contextlib
import json
import os
import signal
from ipaddress import IPv4Interface
from pathlib import Path
from typing import Any

from .commands import attempt, run
from .peers import BRIDGE, cni_config
from .providers import write_private

CNI_CONFIG = Path("/etc/cni/net.d/10-muster-tunnel.conflist")


def current_range() -> str:
    links = json.loads(attempt(f"ip -4 -json address show dev {BRIDGE}") or "[]")
    found = (f"{each['local']}/{each['prefixlen']}" for link in links for each in link.get("addr_info", ()))
    return next((str(IPv4Interface(each).network) for each in found), "")


def _ports() -> list[tuple[dict[str, Any], str]]:
    """Each with the name of its pod's network namespace, if that has one."""
    ports = json.loads(attempt(f"ip -json link show master {BRIDGE}") or "[]")
    names = {each.get("id", -1): each["name"] for each in json.loads(attempt("ip -json netns list") or "[]")}
    return [(port, names.get(port.get("link_netnsid"), "")) for port in ports if port]


def serve(pods: str, mtu: int) -> None:
    """New pods get this range and MTU, and those that run are brought in line."""
    text = json.dumps(cni_config(pods, mtu), indent=2) + "\n"
    if not CNI_CONFIG.exists() or CNI_CONFIG.read_text() != text:
        write_private(CNI_CONFIG, text)
    if current_range() not in ("", pods):
        _start_afresh()
    set_mtu(mtu)


def _start_afresh() -> None:
    """Another node took the range while this one's Node was deleted. The kubelet starts the pods again."""
    namespaces = [namespace for _port, namespace in _ports() if namespace]
    run(f"ip link delete {BRIDGE}")
    for pid in (pid for name in namespaces for pid in (attempt(f"ip netns pids {name}") or "").split()):
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGTERM)


def set_mtu(mtu: int) -> None:
    """A bridge drops in silence what is too big for a port, so all must agree."""
    for port, namespace in _ports():
        if port["mtu"] != mtu and namespace:
            attempt(f"ip -netns {namespace} link set eth0 mtu {mtu}")
            attempt(f"ip link set {port['ifname']} mtu {mtu}")
    attempt(f"ip link set {BRIDGE} mtu {mtu}")
