"""Keeps a host from joining at an address that the built-in load balancer may give to a Service."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network
from typing import Literal

from ..._addon.ownership import addon_of
from ..._agent.model import HostAddress
from ..._clients.kubernetes import Cluster, if_permitted
from ..._errors import InputError
from ..._host.routed import address_of
from ..config.built_in_addons import BUILT_IN, parse_load_balancer

#: As `load_balancer` is parsed. None if the run leaves the load balancer as it is.
Declared = list[str] | Literal[False] | None


def conflicts(cluster: Cluster, declared: Declared, networks: Iterable[HostAddress]) -> list[str]:
    subnets = (_running(cluster) if declared is None else declared) or []
    return [
        f"This host's address {address} is among muster_cluster.load_balancer.addresses, so a Service could take it. "
        "Leave it out there and run muster.kube.site, or give the host another."
        for address in map(address_of, networks)
        if any(IPv4Address(address) in IPv4Network(subnet) for subnet in subnets)
    ]


def _running(cluster: Cluster) -> Declared:
    addon, namespace = BUILT_IN["load_balancer"]
    # A pool that was edited by hand may hold what we cannot read.
    with if_permitted(), contextlib.suppress(InputError):
        pool = cluster.find(f"/apis/metallb.io/v1beta1/namespaces/{namespace}/ipaddresspools/default")
        if pool and addon_of(pool) == addon:
            return parse_load_balancer(pool["spec"], "load_balancer")
    return None
