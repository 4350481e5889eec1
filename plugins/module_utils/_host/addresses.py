"""Which of a host's addresses a cluster uses, where no option names one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

from .._agent.layout import BRIDGE
from .._agent.model import HostAddress
from .._errors import InputError

_PRIVATE = tuple(map(IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")))
#: Behind a carrier's NAT, or in an overlay such as Tailscale: not public, and no reason to leave a public address.
_SHARED_SPACE = IPv4Network("100.64.0.0/10")
#: The devices of containers, virtual machines and pod networks, which do not lead to other hosts.
_INSIDE_THE_HOST = re.compile(
    rf"{BRIDGE}|br-[0-9a-f]{{12}}|(docker|podman|nerdctl|virbr|vboxnet|vmnet|lx[cd]br|incusbr|mpqemubr|veth|cni|cbr"
    r"|flannel|cali|tunl|vxlan\.calico|wireguard\.cali|cilium|weave|antrea|ovn|kube-|muster-|nodelocaldns).*"
)


def is_private(address: str) -> bool:
    return any(IPv4Address(address) in subnet for subnet in _PRIVATE)


def _address(network: HostAddress) -> str:
    return network["interface"].partition("/")[0]


def _subnet(network: HostAddress) -> IPv4Network:
    return IPv4Interface(network["interface"]).network


def _usual(networks: Sequence[HostAddress]) -> HostAddress | None:
    """The one that Kubernetes would take."""
    outer = [each for each in networks if not _INSIDE_THE_HOST.fullmatch(each["device"])]
    return next((each for each in networks if each["default"]), outer[0] if len(outer) == 1 else None)


def _private(networks: Sequence[HostAddress]) -> list[HostAddress]:
    """The first of each subnet. A second address of the public device is the provider's own, as on DigitalOcean."""
    usual, found = _usual(networks), dict[IPv4Network, HostAddress]()
    public = usual["device"] if usual and not is_private(_address(usual)) else None
    for each in networks:
        if is_private(_address(each)) and each["device"] != public and not _INSIDE_THE_HOST.fullmatch(each["device"]):
            found.setdefault(_subnet(each), each)
    return list(found.values())


def is_public(address: str) -> bool:
    return not is_private(address) and IPv4Address(address) not in _SHARED_SPACE


def of_a_new_cluster(hosts: Mapping[str, Sequence[HostAddress]], option: str) -> dict[str, HostAddress | None]:
    """The default route's, unless that is public or the same on two hosts, and there is a private network instead."""
    usual = {host: _usual(networks) for host, networks in hosts.items()}
    count = Counter(_address(each) for networks in hosts.values() for each in networks)
    if all(each and not is_public(_address(each)) and count[_address(each)] == 1 for each in usual.values()):
        return usual
    private = {
        host: {_subnet(each): each for each in _private(networks) if count[_address(each)] == 1}
        for host, networks in hosts.items()
    }
    if not all(private.values()):
        return usual
    shared = set.intersection(*map(set, private.values()))
    shared = {each for each in shared if each.prefixlen < 32} or shared
    if len(shared) == 1:
        return {host: own[min(shared)] for host, own in private.items()}
    has = "; ".join(f"{host} has {', '.join(each['interface'] for each in hosts[host])}" for host in hosts)
    raise InputError(
        option,
        f"is not set, and the hosts {'share several private subnets' if shared else 'share no private subnet'} "
        f"({has}). Name the subnet that the cluster is to use, or set kubelet_node_ip on each host.",
    )


def beside(networks: Sequence[HostAddress], members: Collection[str], option: str) -> HostAddress | None:
    """For a host that joins the hosts with these addresses."""
    usual, known = _usual(networks), [IPv4Address(each) for each in members if ":" not in each]
    private = _private(networks)
    for each in (*filter(None, [usual]), *private):
        if any(member in _subnet(each) for member in known):
            return each
    if (usual and not is_public(_address(usual))) or not private or not all(is_private(str(each)) for each in known):
        return usual
    if len(private) > 1:
        choice = ", ".join(map(_address, private))
        raise InputError(option, f"is not set, and any of {choice} may lead to the control plane. Name the one.")
    return private[0]


def of_a_worker(networks: Sequence[HostAddress], members: Collection[str], before: Sequence[str] | None) -> list[str]:
    """The kubelet's --node-ip, where it must not choose by itself. `before` is what it has, once it has joined."""
    usual = _usual(networks)
    if before is not None:
        return [_address(each) for each in _private(networks) if each != usual and [_address(each)] == before]
    chosen = beside(networks, members, "kubelet_node_ip")
    return [_address(chosen)] if chosen and chosen != usual else []
