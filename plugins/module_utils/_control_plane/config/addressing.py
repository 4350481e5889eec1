"""The candidates' addresses and subnet, and the settings that a cluster keeps for good."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network, ip_network
from typing import Any

from ..._agent.layout import BRIDGE
from ..._agent.model import Facts, HostAddress
from ..._cluster.built import BuiltCluster
from ..._errors import InputError, MusterError
from ..._host import addresses, routed, tunnel
from ..._pod_network import peers
from ..planning.roster import remembered
from ..snapshot import Candidate
from .spec import OPTION, ClusterSpec

_OPTIONS = {
    "provider": "network.provider",
    "pod_subnet": "network.pod_subnet",
    "service_subnet": "network.service_subnet",
    "node_subnet": "network.node_subnet",
    "domain": "dns.domain",
    "encrypt_secrets": "encrypt_secrets",
    "etcd_data": "kubeadm_config.ClusterConfiguration.etcd.local.dataDir",
}


def describe(
    spec: ClusterSpec,
    candidates: Sequence[Candidate],
    lead: Candidate,
    listed: Mapping[str, str] | None = None,
    backed_up: Mapping[str, str] | None = None,
    running: str = "",
    workers: Sequence[Candidate] = (),
) -> BuiltCluster:
    """`listed` has the addresses in the nodes' proxies. They stay as they are for as long as none must be added.

    `backed_up` has those of the members in the backup that is being restored, and `running` is the provider that the
    cluster has now. `workers` are the first ones of a new cluster.
    """
    network, fixed = spec.network, _fixed_so_far(candidates)
    node_subnet = network.node_subnet or fixed.get("node_subnet", "")
    places = _places(spec, candidates, node_subnet, {**(backed_up or {}), **remembered(candidates)})
    provider = network.provider or running or fixed.get("provider", "")
    if provider == peers.ROUTED:
        node_subnet = node_subnet or str(routed.subnet_of(places[lead.host]))
        routed.check_sizes(IPv4Network(node_subnet), IPv4Network(network.pod_subnet), f"{OPTION}.network.")
        for host, place in places.items():
            if not IPv4Network(node_subnet).subnet_of(routed.subnet_of(place)) or not _lies_in(place, node_subnet):
                raise InputError(
                    f"{OPTION}.network",
                    f"the routed network needs every node on the one subnet {node_subnet}, and {host} has "
                    f"{place['interface']}. Give it an address there, or set network.provider: vxlan.",
                )
    known = {**remembered(candidates), **{host: routed.address_of(place) for host, place in places.items()}}
    servers = {each.host: known[each.host] for each in candidates if each.host in known}
    built = BuiltCluster(
        name=spec.name,
        servers=dict(listed) if listed and servers.items() <= listed.items() else servers,
        provider=provider,
        pod_subnet=network.pod_subnet,
        service_subnet=network.service_subnet,
        node_subnet="" if provider == "addon" else node_subnet,
        image_repository=spec.image_repository,
        adopted=any(each.membership and each.membership["adopted"] for each in candidates),
        policy=bool(_policy(spec, provider, candidates)),
    )
    if provider:
        return built
    is_public = any(map(addresses.is_public, [*built.addresses, *of_workers(workers, built).values()]))
    return replace(built, provider=peers.WIREGUARD if is_public else peers.VXLAN)


def of_workers(workers: Sequence[Candidate], built: BuiltCluster, *, strict: bool = False) -> dict[str, str]:
    """By host. One with no fitting address is left to its pool, unless `strict`."""
    found = {}
    for each in workers:
        try:
            facts, named = each.facts or Facts(), [address for address in each.node_ips if ":" not in address]
            is_routed = built.provider == peers.ROUTED
            place = (
                routed.place(facts, built.node_subnet, named)
                if is_routed
                else tunnel.place(facts.networks, named, built)
            )
            found[each.host] = routed.address_of(place)
        except InputError as error:
            # Without iproute2, which its join installs, a host's addresses are unknown.
            if strict and facts.networks:
                raise MusterError(f"{each.host}: {error}") from None
    return found


def fixed_settings(spec: ClusterSpec, built: BuiltCluster, candidates: Sequence[Candidate]) -> dict[str, Any]:
    """Refuses a change to any of them, once etcd has run."""
    own = {"domain": spec.dns.domain, "encrypt_secrets": spec.encrypt_secrets, "etcd_data": spec.etcd_data}
    wanted = {key: own[key] if key in own else getattr(built, key) for key in _OPTIONS}
    refuse_changes(wanted, candidates)
    # Turning encryption on is allowed, and counts as done only once every Secret has been rewritten.
    stored = [record["fixed"] for each in candidates if (record := each.membership) and record["etcd_has_run"]]
    policy = _policy(spec, built.provider, candidates)
    wanted.update({} if policy is None else {"policy": policy})
    return {**wanted, "encrypt_secrets": spec.encrypt_secrets and all(each.get("encrypt_secrets") for each in stored)}


def _policy(spec: ClusterSpec, provider: str, candidates: Sequence[Candidate]) -> bool | None:
    """A cluster from before there was an enforcer has made no choice. An add-on's network may have its own."""
    exists = any(each.membership and each.membership["etcd_has_run"] for each in candidates)
    kept = _fixed_so_far(candidates).get("policy") if exists or provider == "addon" else True
    return kept if spec.network.policy is None else spec.network.policy


def refuse_changes(wanted: Mapping[str, Any], candidates: Sequence[Candidate]) -> None:
    for key, value in _fixed_so_far(candidates).items():
        may_change = key == "policy" or (key, value) in (("encrypt_secrets", False), ("node_subnet", ""))
        may_change |= key == "provider" and "addon" not in (value, wanted.get(key))
        if wanted.get(key, value) != value and not may_change:
            was = str(value).lower() if isinstance(value, bool) else value
            raise InputError(
                f"{OPTION}.{_OPTIONS[key]}", f"the cluster was built with {was}, and that cannot change. Set it back."
            )


def _fixed_so_far(candidates: Sequence[Candidate]) -> dict[str, Any]:
    for each in candidates:
        if each.facts and each.membership and (each.membership["etcd_has_run"] or each.facts.has_etcd_data):
            return each.membership["fixed"]
    return {}


def _lies_in(place: HostAddress, subnet: str) -> bool:
    return IPv4Address(routed.address_of(place)) in ip_network(subnet)


def _places(
    spec: ClusterSpec, candidates: Sequence[Candidate], node_subnet: str, earlier: Mapping[str, str]
) -> dict[str, HostAddress]:
    """`earlier` has the addresses that the cluster knows its hosts by, if it exists."""
    seen = [(each, each.facts) for each in candidates if each.facts]
    places = {each.host: _given(each, facts, spec, node_subnet, earlier.get(each.host)) for each, facts in seen}
    undecided = {each.host: _usable(facts, spec) for each, facts in seen if not places[each.host]}
    if taken := [routed.address_of(each) for each in places.values() if each] or list(earlier.values()):
        places.update({h: addresses.beside(own, taken, f"kubelet_node_ip of {h}") for h, own in undecided.items()})
    else:
        places.update(addresses.of_a_new_cluster(undecided, f"{OPTION}.network.node_subnet"))
    for host in (host for host, place in places.items() if not place):
        own = ", ".join(map(routed.address_of, undecided[host])) or "it has no IPv4"
        raise InputError(
            f"kubelet_node_ip of {host}",
            f"is not set, and no default route picks one of its addresses ({own}). Set it.",
        )
    return {host: place for host, place in places.items() if place}


def _usable(facts: Facts, spec: ClusterSpec) -> list[HostAddress]:
    return [each for each in facts.networks if routed.address_of(each) != spec.virtual_ip and each["device"] != BRIDGE]


def _given(
    candidate: Candidate, facts: Facts, spec: ClusterSpec, node_subnet: str, earlier: str | None
) -> HostAddress | None:
    """The address that etcd, an option or an earlier run has chosen."""
    host, own = candidate.host, {routed.address_of(each): each for each in facts.networks}
    named = [address for address in candidate.node_ips if ":" not in address]
    if "ip" in facts.missing_tools:
        raise InputError(f"{OPTION}.control_plane.machines", f"{host} lacks the program ip. Install iproute2.")
    if candidate.membership and facts.has_etcd_data:
        address = candidate.membership["address"]
        if address not in own or named not in ([], [address]):
            raise InputError(
                f"kubelet_node_ip of {host}" if named else f"{OPTION}.control_plane.machines",
                f"{host} joined the control plane as {address}, and etcd knows it by that. Give it that address again.",
            )
        return own[address]
    if named and named[0] not in own:
        raise InputError(f"kubelet_node_ip of {host}", f"{named[0]} is not its address. Use one of: {', '.join(own)}.")
    usable = _usable(facts, spec)
    fitting = [
        *(own[address] for address in named),
        *(each for each in usable if node_subnet and _lies_in(each, node_subnet)),
        *(each for each in usable if routed.address_of(each) == earlier),
    ]
    return fitting[0] if fitting else None
