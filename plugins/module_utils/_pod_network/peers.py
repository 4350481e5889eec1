"""What nodes tell each other in an annotation of their Nodes, and which pod range a new one takes.

This package runs on every node as a service, so it needs nothing but Python's standard library.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from ipaddress import IPv4Address, IPv4Network
from itertools import chain
from typing import Any

ANNOTATION = "muster.kube/pod-network"
#: Two nodes use the earlier of their two providers, so that a cluster can move one node at a time.
PROVIDERS = ROUTED, VXLAN, WIREGUARD = ("routed", "vxlan", "wireguard")
#: UDP. WireGuard's usual port is left to the host's owner.
PORTS = {VXLAN: 8472, WIREGUARD: 51871}
#: Marks our routes and links in the kernel. No routing daemon uses this number.
MARK = 107
BRIDGE = "cni0"
RANGE_PREFIX = 24
_RANGE_SIZE = 1 << (32 - RANGE_PREFIX)


@dataclass(frozen=True)
class Peer:
    #: Its pod range, such as 10.244.7.0/24.
    pods: str
    #: Empty while it only asks for that range.
    address: str = ""
    provider: str = ROUTED
    #: Of the host's own interface. 0 if it is not known.
    mtu: int = 0
    #: WireGuard's public key.
    key: str = ""

    @property
    def gateway(self) -> str:
        """Its end of the tunnels. No pod gets this address."""
        return self.pods.partition("/")[0]

    def as_annotation(self) -> str:
        return json.dumps(asdict(self))


def range_at(offset: int, pod_subnet: str) -> str:
    subnet = IPv4Network(pod_subnet)
    return f"{subnet[offset * _RANGE_SIZE % subnet.num_addresses]}/{RANGE_PREFIX}"


def range_by_address(address: str, node_subnet: str, pod_subnet: str) -> str:
    """As the routed network has it: the host's offset in the nodes' subnet picks its range."""
    return range_at(int(IPv4Address(address)) - int(IPv4Network(node_subnet).network_address), pod_subnet)


def free_range(preferred: Iterable[str], taken: Collection[str], pod_subnet: str, start: int) -> str:
    """Empty if there is none. Nodes that ask at once begin their search at different places."""
    count = IPv4Network(pod_subnet).num_addresses // _RANGE_SIZE
    others = (range_at(start + step, pod_subnet) for step in range(count))
    return next((each for each in chain(preferred, others) if is_a_range(each, pod_subnet) and each not in taken), "")


def is_a_range(text: str, pod_subnet: str) -> bool:
    try:
        found = IPv4Network(text)
    except ValueError:
        return False
    return str(found) == text and found.prefixlen == RANGE_PREFIX and found.subnet_of(IPv4Network(pod_subnet))


def announced(annotations: Mapping[str, str], pod_subnet: str) -> Peer | None:
    """Any node may write its own, and the fields go into commands on all others. So each is checked."""
    try:
        said = json.loads(annotations[ANNOTATION])
        address = str(IPv4Address(said["address"])) if said["address"] else ""
        peer = Peer(str(said["pods"]), address, said["provider"], int(said["mtu"]), said["key"])
        has_its_key = re.fullmatch(
            r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=" if peer.provider == WIREGUARD else "", peer.key
        )
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
        return None
    is_sound = is_a_range(peer.pods, pod_subnet) and peer.provider in PROVIDERS and (not peer.mtu or peer.mtu >= 576)
    return peer if is_sound and has_its_key else None


def of_node(node: Mapping[str, Any], pod_subnet: str, routed_subnet: str) -> Peer | None:
    """A node that says nothing is on the routed network, if the cluster can have one."""
    if peer := announced(node["metadata"].get("annotations") or {}, pod_subnet):
        return peer
    own = (each["address"] for each in node.get("status", {}).get("addresses", ()) if each["type"] == "InternalIP")
    for address in own if routed_subnet else ():
        with contextlib.suppress(ValueError):
            if IPv4Address(address) in IPv4Network(routed_subnet):
                return Peer(range_by_address(address, routed_subnet, pod_subnet), address)
    return None


def by_provider(own: Peer, others: Iterable[Peer]) -> dict[str, list[Peer]]:
    """The nodes that this one has a route to, by provider. A lost host's Node may have this one's address."""
    ranges = {each.pods: each for each in others if each.address not in ("", own.address) and each.pods != own.pods}
    found: dict[str, list[Peer]] = {name: [] for name in PROVIDERS}
    for peer in ranges.values():
        found[min(own.provider, peer.provider, key=PROVIDERS.index)].append(peer)
    return found


def cni_config(pods: str, mtu: int) -> dict[str, Any]:
    bridge = {
        "type": "bridge",
        "bridge": BRIDGE,
        "isDefaultGateway": True,
        "hairpinMode": True,
        "mtu": mtu,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": pods}]]},
    }
    plugins = [bridge, {"type": "portmap", "capabilities": {"portMappings": True}}]
    return {"cniVersion": "1.0.0", "name": "muster", "plugins": plugins}
