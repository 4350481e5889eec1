"""Before a cluster is first built: which paths between its hosts are tried, and what their failures mean."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from ipaddress import IPv4Network
from typing import Any

from ..._agent import layout
from ..._agent.checks.paths import PathRequest
from ..._agent.model import Facts
from ..._cluster.built import BuiltCluster
from ..._errors import MusterError
from ..._host import routed
from ..._host.firewall import shutting
from ..._host.reading import Problems
from ..._pod_network import peers
from ..._values import listed
from ..config import addressing
from ..config.spec import OPTION
from ..planning.control_plane import ControlPlane

#: A host tries the control plane's hosts, and this many others on each side of it in the inventory.
_NEIGHBOURS = 10
_DNS_PORT = 53


def requests(cluster: ControlPlane) -> dict[str, PathRequest]:
    """By host. There are none if anything else is wrong, which the build then reports."""
    seen = list(cluster.snapshot.hosts.values())
    if cluster.declared.spec.network.provider == "addon" or any(e.record or e.problems or not e.facts for e in seen):
        return {}
    built = None
    with contextlib.suppress(MusterError):
        built = cluster.built if cluster.declared.spec.present and not cluster.adopting else None
    if not built:
        return {}
    servers = {host: built.servers[host] for host in cluster.roster.members}
    addresses = {**servers, **addressing.of_workers(cluster.snapshot.first_workers, built, strict=True)}
    hosts = {each.host: each.facts or Facts() for each in (*seen, *cluster.snapshot.first_workers)}
    is_shut, order = {host: bool(shutting(hosts[host], "input")) for host in addresses}, list(addresses)

    def request(place: int, host: str) -> PathRequest:
        near = order if host in servers else [*servers, *order[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1]]
        others = [addresses[each] for each in near if addresses[each] != addresses[host]]
        # The control plane's hosts try each other's ports as their plans are made.
        connections = [
            (at, layout.API_PORT) for each, at in servers.items() if host not in servers and not is_shut[each]
        ]
        return PathRequest(
            addresses[host],
            peers.PORTS.get(built.provider, _DNS_PORT),
            {each: _source(each, built) for each in others},
            _source(addresses[host], built),
            is_shut[host],
            60 + 2 * len(order),
            connections,
        )

    return {host: request(place, host) for place, host in enumerate(order)} if len(order) > 1 else {}


def _source(address: str, built: BuiltCluster) -> str:
    return address if built.has_tunnels else str(IPv4Network(routed.pods_of(address, built))[2])


def refuse_broken(asked: Mapping[str, PathRequest], replies: Mapping[str, Mapping[str, Any]]) -> None:
    if problems := list(_problems(asked, replies)):
        raise Problems(problems)


def _problems(asked: Mapping[str, PathRequest], replies: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """A host that was lost meanwhile is left to the step that needs it."""
    names = {asked[host].address: f"{host} ({asked[host].address})" for host in replies}
    for host, reply in replies.items():
        request = asked[host]
        own, silent = names[request.address], listed([names[each] for each in reply["silent"] if each in names], 4)
        if silent and request.source == request.address:
            yield (
                f"{own} gets nothing from {silent} on {request.port}/udp, which the pod network needs. Open that port "
                "between all nodes, and see that no NAT changes their addresses."
            )
        elif silent:
            yield (
                f"{own} gets nothing from {silent} on {request.port}/udp with a pod's address as its source. Stop any "
                f"filter between the nodes, or set {OPTION}.network.provider: vxlan."
            )
        for (address, port), answers in zip(request.connections, reply["answering"]):
            if not answers and address in names:
                yield f"{own} does not reach {names[address]} on {port}/tcp. Check the route and the firewalls."
