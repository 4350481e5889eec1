"""The `vxlan` and `wireguard` pod networks on a host: its address, and the files of the service _pod_network."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from .._agent import layout
from .._agent.model import HostAddress, Probe
from .._cluster.built import BuiltCluster
from .._errors import InputError
from .._pod_network import peers
from . import addresses, routed
from .context import HostContext
from .parts import File

#: Each is laid down as it is.
_SOURCES = Path(peers.__file__).parent


def place(networks: Sequence[HostAddress], chosen: Collection[str], built: BuiltCluster) -> HostAddress:
    """The host's address among the nodes. `chosen` is what kubelet_node_ip says, or else what it had before."""
    own = {routed.address_of(each): each for each in networks}
    within = IPv4Network(built.node_subnet) if built.node_subnet else ()
    fitting = [*(each for each in chosen if each in own), *(each for each in own if IPv4Address(each) in within)]
    if found := own[fitting[0]] if fitting else addresses.beside(networks, built.addresses, "kubelet_node_ip"):
        return found
    raise InputError(
        "kubelet_node_ip",
        f"is not set, and no default route picks one of the host's addresses ({', '.join(own) or 'it has no IPv4'}).",
    )


def node_ips(context: HostContext, built: BuiltCluster) -> list[str]:
    """The kubelet's, among which must be the address that the tunnels use."""
    given = context.spec.node_ips
    named = [each for each in given if ":" not in each]
    network = place(context.facts.networks, named or context.notes.get("node_ips", []), built)
    address = routed.address_of(network)
    is_alone_outside = addresses.is_public(address) and not any(map(addresses.is_public, built.addresses))
    if built.provider == peers.VXLAN and is_alone_outside and not context.notes:
        raise InputError(
            "muster_cluster.network.provider",
            f"this host has only the public address {address}, and vxlan would send its pods' traffic there in clear. "
            "Move the cluster to wireguard, or put the host on the nodes' private network.",
        )
    return given if named else [address, *given]


def own_place(context: HostContext) -> HostAddress | None:
    """None unless the node is on such a network. Its address is then the kubelet's."""
    if not (context.built and context.built.has_tunnels):
        return None
    return next((each for each in context.facts.networks if routed.address_of(each) in context.spec.node_ips), None)


def _fits(node_subnet: IPv4Network, pod_subnet: str) -> bool:
    return IPv4Network(pod_subnet).prefixlen <= node_subnet.prefixlen - (32 - peers.RANGE_PREFIX)


def preferred_range(network: HostAddress, built: BuiltCluster) -> str:
    """The one that `routed` would give it, wherever that could work, so that the cluster can move there."""
    address = routed.address_of(network)
    for subnet in map(IPv4Network, filter(None, (built.node_subnet, str(routed.subnet_of(network))))):
        if IPv4Address(address) in subnet and subnet.prefixlen < 32 and _fits(subnet, built.pod_subnet):
            return peers.range_by_address(address, str(subnet), built.pod_subnet)
    return peers.range_at(int(IPv4Address(address)), built.pod_subnet)


def files(context: HostContext, built: BuiltCluster, network: HostAddress, probe: Probe) -> list[File]:
    """Beside the unit and the script that starts it."""
    may_be_routed = built.node_subnet and _fits(IPv4Network(built.node_subnet), built.pod_subnet)
    settings = {
        "provider": built.provider,
        "node": context.facts.node_name,
        "address": routed.address_of(network),
        "pod_subnet": built.pod_subnet,
        "preferred_range": preferred_range(network, built),
        "routed_subnet": built.node_subnet if may_be_routed else "",
        "probe": probe,
    }
    texts = {"pod-network.json": json.dumps(settings, indent=2) + "\n"}
    texts.update({f"pod_network/{each.name}": each.read_text() for each in sorted(_SOURCES.glob("*.py"))})
    return [File(f"{layout.CLUSTER_SERVICE_FILES}/{name}", text, restarts=True) for name, text in texts.items()]
