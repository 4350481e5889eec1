"""The `routed` pod network: a host's offset in the nodes' subnet picks its /24, and it has a route to every other."""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, ip_network
from typing import Any

from .._agent.layout import BRIDGE, ROUTED_CONFIG
from .._agent.model import Facts, HostAddress
from .._cluster.built import BuiltCluster
from .._errors import InputError
from .._pod_network import peers
from .context import HostContext

PLUGINS = ("bridge", "host-local", "portmap")
#: Each node holds a route for every address of the nodes' subnet.
SHORTEST_NODE_PREFIX = 20
_USE_A_TUNNEL = "or set network.provider: vxlan"


def address_of(network: HostAddress) -> str:
    return network["interface"].partition("/")[0]


def subnet_of(network: HostAddress) -> IPv4Network:
    return IPv4Interface(network["interface"]).network


def check_sizes(node_subnet: IPv4Network, pod_subnet: IPv4Network, prefix: str) -> None:
    if node_subnet.prefixlen < SHORTEST_NODE_PREFIX:
        raise InputError(
            f"{prefix}node_subnet",
            f"{node_subnet} would take {node_subnet.num_addresses} routes on each node. Name the part of it that "
            f"holds the nodes, a /{SHORTEST_NODE_PREFIX} at most, {_USE_A_TUNNEL}.",
        )
    needed = node_subnet.prefixlen - 8
    if pod_subnet.prefixlen > needed:
        raise InputError(
            f"{prefix}pod_subnet",
            f"{pod_subnet} is too small to give a /24 to each address of {node_subnet}. Use a /{needed}, or name a "
            "smaller network.node_subnet.",
        )


def pods_of(address: str, built: BuiltCluster) -> str:
    return peers.range_by_address(address, built.node_subnet, built.pod_subnet)


def routes(own: str, built: BuiltCluster) -> list[tuple[str, str]]:
    """The pod range of every other possible node, and that node's address."""
    return [(pods_of(node, built), node) for node in map(str, IPv4Network(built.node_subnet)) if node != own]


def place(facts: Facts, node_subnet: str, chosen: list[str]) -> HostAddress:
    """The host's address among the nodes. `chosen` is what kubelet_node_ip says."""
    nodes = IPv4Network(node_subnet)
    own = [each for each in facts.networks if not chosen or address_of(each) in chosen]
    for network in own:
        if IPv4Address(address_of(network)) in nodes and nodes.subnet_of(subnet_of(network)):
            return network
    has = ", ".join(each["interface"] for each in own) or "no IPv4 address"
    raise InputError(
        "kubelet_node_ip" if chosen else "muster_cluster.network",
        f"the routed network needs every node on the one subnet {nodes}, and this host has {has}. Give it an "
        f"address there, {_USE_A_TUNNEL}.",
    )


def overlaps(facts: Facts, **subnets: str) -> Iterator[str]:
    """A node that has had pods may still have their bridge, or a tunnel's single address."""
    own = [each for each in facts.networks if each["device"] != BRIDGE and subnet_of(each).prefixlen < 32]
    for option, written in subnets.items():
        for subnet in map(ip_network, filter(None, written.split(","))):
            for network in own:
                if subnet.version == 4 and subnet.overlaps(subnet_of(network)):
                    yield (
                        f"muster_cluster.network.{option}: {subnet} overlaps the host's own {subnet_of(network)} on "
                        f"{network['device']}. Choose a subnet that no host uses."
                    )


def own_place(context: HostContext) -> HostAddress | None:
    """None unless the node is on this network. Its address is then the kubelet's."""
    spec, built = context.spec, context.built
    if not built or built.provider != "routed" or spec.cni_config or spec.cni_config_dir:
        return None
    return next((each for each in context.facts.networks if address_of(each) in spec.node_ips), None)


def cni_config(context: HostContext) -> dict[str, dict[str, Any]]:
    """By file name."""
    built, network = context.built, own_place(context)
    if not (built and network):
        return {}
    return {ROUTED_CONFIG: peers.cni_config(pods_of(address_of(network), built), network["mtu"])}
