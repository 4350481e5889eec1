"""What about the control plane's hosts, taken together, would stop it from working."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Address

from ..._agent import layout
from ..._agent.model import Facts
from ..._clock import MOST_SKEW
from ..._host import routed
from ..config.spec import OPTION, ClusterSpec
from ..snapshot import Candidate

#: The ports that the other control-plane hosts must reach.
SHARED_PORTS = {layout.API_PORT: "the API server", 2379: "etcd", 2380: "etcd"}
PORTS = {**SHARED_PORTS, 2381: "etcd", 10257: "the controller manager", 10259: "the scheduler"}


def problems(spec: ClusterSpec, members: Sequence[Candidate], addresses: Mapping[str, str]) -> list[str]:
    return list(_problems(spec, members, addresses))


def _problems(spec: ClusterSpec, members: Sequence[Candidate], addresses: Mapping[str, str]) -> Iterator[str]:
    seen = {each.host: each.facts for each in members if each.facts}
    yield from _duplicates("address", addresses)
    yield from _duplicates("node name", {host: facts.node_name for host, facts in seen.items()})
    yield from _duplicates("machine id", {host: facts.machine_id for host, facts in seen.items()})
    for each in members:
        if each.facts and not each.in_service:
            yield from (f"{each.host}: {problem}" for problem in _of_a_new_host(each, each.facts))
    if spec.virtual_ip:
        yield from _of_the_virtual_ip(spec.virtual_ip, seen, addresses)


def _duplicates(what: str, by_host: Mapping[str, str]) -> Iterator[str]:
    first: dict[str, str] = {}
    for host, value in by_host.items():
        if value and first.setdefault(value, host) != host:
            yield f"{first[value]} and {host} have the same {what} ({value}). Give each machine its own."


def _of_a_new_host(candidate: Candidate, facts: Facts) -> Iterator[str]:
    if abs(candidate.skew) > MOST_SKEW:
        yield (
            f"Its clock is {abs(candidate.skew):.0f} s {'ahead of' if candidate.skew > 0 else 'behind'} the "
            "controller's, and new certificates would be refused. Set up time synchronisation on both."
        )
    # After a killed run, the listener may be one of our own static pods.
    for port in () if candidate.membership else sorted(set(PORTS) & set(facts.ports)):
        yield f"Something else listens on port {port}, which {PORTS[port]} needs. Stop it."


def _of_the_virtual_ip(virtual_ip: str, seen: Mapping[str, Facts], addresses: Mapping[str, str]) -> Iterator[str]:
    for host, address in addresses.items():
        own = [each for each in seen[host].networks if routed.address_of(each) == address] if host in seen else []
        if address == virtual_ip:
            yield f"{OPTION}.virtual_ip: {virtual_ip} is the address of {host}. Use one that no host has."
        elif own and IPv4Address(virtual_ip) not in routed.subnet_of(own[0]):
            yield (
                f"{OPTION}.virtual_ip: {virtual_ip} is outside {routed.subnet_of(own[0])}, the subnet of {host}. Use "
                "a free address of a subnet that all control-plane hosts are on."
            )
