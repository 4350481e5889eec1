"""The options `network` and `dns` of muster_cluster."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

from ... import _values as values
from ..._errors import InputError
from ..._host import reading, routed
from ..._labels import is_dns_name
from ..._pod_network import peers

Subnet = IPv4Network | IPv6Network
#: By kubeadm's rule, the DNS Service has this place in the Services' subnet.
_DNS_OFFSET = 10


@dataclass(frozen=True)
class Network:
    #: Empty leaves a cluster with the one that it has, and a new one to its hosts' addresses.
    provider: str
    #: One subnet, or one of each family with a comma between them, as kubeadm takes them.
    pod_subnet: str
    service_subnet: str
    #: Empty leaves it to the hosts.
    node_subnet: str
    kube_proxy: bool
    kube_proxy_patch: dict[str, Any]
    #: Whether NetworkPolicy is enforced. None leaves a cluster as it is, and turns it on in a new one.
    policy: bool | None

    @classmethod
    def of(cls, read: dict[str, Any], option: str) -> Network:
        subnets = {key: found for key, found in read.items() if key.endswith("_subnet")}
        _check(subnets, read["provider"] or "", option)
        proxy = read["kube_proxy"]
        return cls(
            provider=read["provider"] or "",
            kube_proxy=proxy is not False,
            kube_proxy_patch=proxy if isinstance(proxy, dict) else {},
            policy=read["policy"],
            **{key: ",".join(map(str, found)) for key, found in subnets.items()},
        )

    @property
    def dns_address(self) -> str:
        return str(ip_network(self.service_subnet.split(",")[0])[_DNS_OFFSET])


def is_a_map(value: object) -> bool:
    """For an option that takes a map, also as JSON text, or a boolean."""
    return isinstance(value, dict) or str(value).lstrip().startswith("{")


def parse_kube_proxy(value: object, option: str) -> dict[str, Any] | bool:
    if not is_a_map(value):
        return values.boolean(value, option)
    return reading.document(values.mapping(value, option, keys=("apiVersion", "kind", "metadata", "spec")), option)


def parse_subnets(value: object, option: str) -> list[Subnet]:
    found = []
    for item in values.sequence(value, option, commas=True):
        written = reading.line(item, option)
        try:
            subnet = ip_network(written, strict=False)
        except ValueError:
            subnet = None
        if subnet is None or "/" not in written:
            raise InputError(option, f"{values.quoted(written)} is not a subnet. Write a form such as 10.244.0.0/16.")
        if str(subnet.network_address) != reading.address(written.partition("/")[0], option):
            raise InputError(option, f"{written} is an address inside a subnet. Write {subnet} if that is meant.")
        found.append(subnet)
    if len(found) != len({subnet.version for subnet in found}):
        raise InputError(option, "holds two subnets of one family. Give one, or one IPv4 and one IPv6.")
    return found


def _check(subnets: dict[str, list[Subnet]], provider: str, option: str) -> None:
    named = [(key, subnet) for key, found in subnets.items() for subnet in found]
    for (key, one), (other_key, other) in itertools.combinations(named, 2):
        if one.version == other.version and one.overlaps(other):
            raise InputError(f"{option}.{key}", f"{one} overlaps {other_key} ({other}). Change one of them.")
    for key, subnet in named:
        if subnet.version == 6 and (provider != "addon" or key == "node_subnet"):
            remedy = "Use IPv4." if key == "node_subnet" else "Use IPv4, or set provider: addon."
            raise InputError(f"{option}.{key}", f"{subnet} is IPv6, which is not supported here. {remedy}")
        if key == "service_subnet" and not 16 <= subnet.num_addresses <= 1 << 20:
            sizes = f"from a /{subnet.max_prefixlen - 20} to a /{subnet.max_prefixlen - 4}"
            raise InputError(f"{option}.{key}", f"{subnet} is not a size that Kubernetes takes. Use one {sizes}.")
    if provider != "addon" and (pods := subnets["pod_subnet"][0]).prefixlen > peers.RANGE_PREFIX:
        raise InputError(f"{option}.pod_subnet", f"{pods} is smaller than one node's /24. Use a /16, say.")
    if provider == "routed" and subnets["node_subnet"]:
        routed.check_sizes(IPv4Network(subnets["node_subnet"][0]), IPv4Network(subnets["pod_subnet"][0]), f"{option}.")


@dataclass(frozen=True)
class Dns:
    domain: str
    corefile: str | None


def parse_domain(value: object, option: str) -> str:
    domain = reading.line(value, option).lower().rstrip(".")
    if not is_dns_name(domain):
        raise InputError(option, f"{values.quoted(domain)} is not a domain. Write cluster.local.")
    return domain


def parse_corefile(value: object, option: str) -> str:
    if "{" not in (corefile := values.text(value, option)):
        raise InputError(option, "has no server block. Give the Corefile's text, such as by lookup('file', ...).")
    return corefile


def ipv4_address(value: object, option: str) -> str:
    address = reading.address(reading.line(value, option).partition("/")[0], option)
    if ":" in address:
        raise InputError(option, f"{address} is IPv6, which is not supported here. Use an IPv4 address.")
    return address
