"""Decides, from what the candidates hold, which hosts are the control plane and whether a cluster may be started.

A cluster that cannot be reached is not a missing cluster. Only the hosts' own disks can say that there is none. While
etcd has a quorum its list of members counts, and otherwise the newest list that a host has recorded.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._agent.control_plane import quorum
from ..._agent.control_plane.context import API_SERVER, ETCD
from ..._agent.model import EtcdMember, Membership
from ..._errors import InputError, MusterError
from ..._values import listed
from ..config.kubeadm_config import encryption_of
from ..config.spec import OPTION, ClusterSpec
from ..snapshot import HIDDEN, Candidate

_MACHINES = f"{OPTION}.control_plane.machines"


class OutOfSight(MusterError):
    """The hosts that could be asked do not tell enough. A cluster that answers can still be used as it is."""


@dataclass(frozen=True)
class Roster:
    #: In the order in which they were chosen.
    members: list[str]
    #: The member that has the cluster's keys, or is to make them.
    lead: str
    #: The member that starts etcd with no data. None if etcd has ever run.
    first: str | None
    #: The members that cannot be reached.
    down: list[str]
    #: Of the members that have been given one.
    addresses: dict[str, str] = field(default_factory=dict, compare=False)
    #: etcd's own list, with the members that are not ours. Empty while it has no quorum.
    etcd: list[EtcdMember] = field(default_factory=list, compare=False)
    #: The hosts that hold the cluster's keys, and are not members.
    former: list[str] = field(default_factory=list, compare=False)
    #: Those of them that belong to the cluster as it was before a restore.
    superseded: list[str] = field(default_factory=list, compare=False)


def fresh_record(
    cluster: str, address: str, ca: str | None, fixed: dict[str, Any], adopted: dict[str, Any]
) -> Membership:
    """What a host is taken to hold, before it has been given that."""
    return Membership(
        cluster=cluster,
        address=address,
        ca=ca,
        members={},
        fixed=fixed,
        etcd_has_run=True,
        applied={},
        altered=[],
        kubeadm=None,
        generation=0,
        unproven=False,
        restart_due=False,
        unconfirmed=False,
        adopted=adopted,
        restored=0,
        restoring=False,
    )


def remembered(candidates: Sequence[Candidate]) -> dict[str, str]:
    """The address of each host that the members know of."""
    found: dict[str, str] = {}
    for each in _oldest_first(candidates):
        if each.membership:
            found.update({**each.built.get("servers", {}), **each.membership["members"]})
    return found


def left_out(spec: ClusterSpec, candidates: Sequence[Candidate], inventory: Sequence[str]) -> list[str]:
    """The hosts of the inventory that the candidates count as members, and that are no candidates."""
    records = [each.membership for each in candidates if each.membership and each.membership["cluster"] == spec.name]
    named = {host for each in records for host in each["members"]} - {each.host for each in candidates}
    return [host for host in inventory if host in named]


def _oldest_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: each.membership["generation"] if each.membership else 0)


def choose(spec: ClusterSpec, candidates: Sequence[Candidate], *, kubeconfig: str | None) -> Roster:
    """`kubeconfig` is the path of the user's kubeconfig, if that holds a cluster."""
    unseen = {each.host: each.unseen for each in candidates if not each.facts}
    refuse_other_clusters(spec, candidates)
    for each in (each for each in candidates if each.record and each.record["restoring"]):
        raise MusterError(f"A restore was cut short on {each.host}. Run muster.kube.restore again to finish it.")
    newest = max((each.membership["restored"] for each in candidates if each.membership), default=0)
    holders = [each for each in candidates if each.membership and each.membership["restored"] == newest]
    if not holders:
        _refuse_unless_new(candidates, unseen, kubeconfig)
    etcd = _etcds_list(holders)
    building = not any(each.applied for each in holders)
    addresses = _named(holders, etcd if etcd and not building else None)
    if hidden := [host for host in addresses if unseen.get(host) == HIDDEN]:
        raise OutOfSight(f"{hidden[0]} is a control-plane host, and {HIDDEN}. Run with all of the control plane.")
    members = _to_build(spec, list(addresses), candidates) if building else list(addresses)
    inside = [each for each in holders if each.host in members]
    has_data = any(each.has_data for each in inside)
    if not has_data:
        _refuse_unless_etcd_is_new(holders, unseen)
    seen = {each.host for each in candidates if each.facts}
    return Roster(
        members,
        lead=min(inside, key=_fitness).host if inside else members[0],
        first=None if has_data else members[0],
        down=[host for host in members if host not in seen],
        addresses=addresses,
        etcd=etcd,
        former=[each.host for each in candidates if each.membership and each not in inside],
        superseded=[each.host for each in candidates if each.membership and each not in holders],
    )


def _fitness(each: Candidate) -> tuple[object, ...]:
    """New hosts copy the lead. It must not be ahead in an upgrade, and must have the key that others encrypt with."""
    return (
        not each.serves,
        not each.has_data,
        each.tag(API_SERVER),
        encryption_of(each.applied) == "off",
        not each.wanted,
    )


def _etcds_list(holders: Sequence[Candidate]) -> list[EtcdMember]:
    views = {each.host: each.observation for each in holders if each.observation and each.observation["members"]}
    healthy = {host: view for host, view in views.items() if ETCD in view["ready"]}
    if len(by_id := {view["cluster_id"]: host for host, view in healthy.items()}) > 1:
        raise InputError(
            _MACHINES, f"{' and '.join(by_id.values())} run two etcd clusters. Keep the hosts of one of them only."
        )
    return next((view["members"] for view in healthy.values()), [])


def _named(holders: Sequence[Candidate], etcd: list[EtcdMember] | None) -> dict[str, str]:
    """The members' addresses by inventory name. A host that is at hand counts under the name that it has now."""
    records = [each.membership for each in [each for each in holders if each.has_data] or holders if each.membership]
    newest = max((each["generation"] for each in records), default=0)
    recorded = [address for each in records if each["generation"] == newest for address in each["members"].values()]
    names = {address: host for host, address in remembered(holders).items()}
    names.update(
        {address: host for each in records for host, address in each["members"].items() if address in recorded}
    )
    names.update({each.membership["address"]: each.host for each in holders if each.membership})
    addresses = recorded if etcd is None else [each["address"] for each in etcd]
    in_order = dict.fromkeys(address for address in (*recorded, *addresses) if address in addresses)
    return {names[address]: address for address in in_order if address in names}


def refuse_other_clusters(spec: ClusterSpec, candidates: Sequence[Candidate]) -> None:
    for each in candidates:
        facts = each.facts
        if facts and ((facts.control_plane and not facts.membership) or (facts.has_etcd_data and not each.membership)):
            raise InputError(
                _MACHINES,
                f"{each.host} holds a control plane or etcd's data that this collection did not make. If kubeadm "
                f"made it, set {OPTION}.adopt: true to take it over. Otherwise take the host out.",
            )
    holders = {each.host: each.membership for each in candidates if each.membership}
    by_ca = {membership["ca"]: host for host, membership in holders.items()}
    if len(by_ca) > 1:
        raise InputError(
            _MACHINES, f"{' and '.join(by_ca.values())} hold different clusters. Keep the hosts of one of them only."
        )
    for host, membership in holders.items():
        if membership["cluster"] != spec.name:
            raise InputError(
                f"{OPTION}.name",
                f"{host} holds the cluster '{membership['cluster']}', and a cluster cannot be renamed. Use that name, "
                "or other machines.",
            )


def _refuse_unless_new(candidates: Sequence[Candidate], unseen: dict[str, str], kubeconfig: str | None) -> None:
    for host, why in unseen.items():
        raise OutOfSight(
            f"No host that was asked holds the cluster, and {host} could not be asked ({why}). It may hold one, so no "
            "new cluster is made. Run again once it can be, or take it out of control_plane.machines. If the "
            "control plane is lost for good, see docs/recovery.md for muster.kube.restore."
        )
    for worker in (each.host for each in candidates if each.is_worker):
        raise InputError(
            _MACHINES,
            f"{worker} is a node of a cluster already, and no candidate holds that cluster, so no new one is made. "
            "Add that cluster's control-plane hosts, or take this one out.",
        )
    if kubeconfig:
        raise InputError(
            "muster_kubeconfig",
            f"{kubeconfig} is for a cluster that no host of control_plane.machines holds, so no new one is made. "
            "Correct the machines, or bring that cluster back with muster.kube.restore. If it is gone for good, or "
            "is another, move the file or name another.",
        )


def _to_build(spec: ClusterSpec, recorded: list[str], candidates: Sequence[Candidate]) -> list[str]:
    wanted = [each.host for each in candidates if each.wanted]
    if extra := [host for host in recorded if host not in wanted] or recorded[spec.control_plane.size :]:
        raise InputError(
            f"{OPTION}.control_plane",
            f"leaves out {listed(extra)}, and the build that has begun there must end before a member can be removed. "
            "Put it back, or start afresh with state: absent.",
        )
    return [*recorded, *spares(spec, recorded, candidates, spec.control_plane.size - len(recorded))]


def free_hosts(taken: Sequence[str], candidates: Sequence[Candidate]) -> list[str]:
    """One that has begun to join comes first."""
    free = [each for each in candidates if each.wanted and each.facts and not each.is_worker and each.host not in taken]
    return [each.host for each in sorted(free, key=lambda each: not each.membership)]


def spares(spec: ClusterSpec, kept: Sequence[str], candidates: Sequence[Candidate], count: int) -> list[str]:
    """That many hosts to add to those that are kept."""
    chosen = free_hosts(kept, candidates)[:count]
    if len(chosen) < count:
        others = [
            f"{each.host}: {each.unseen if not each.facts else 'it is a worker'}"
            for each in candidates
            if each.wanted and each.host not in (*kept, *chosen)
        ]
        raise InputError(
            f"{OPTION}.control_plane.size",
            f"is {spec.control_plane.size}, and only {listed([*kept, *chosen])} can be used"
            + (f" ({'; '.join(others[:5])})" if others else "")
            + ". Add blank hosts to machines.",
        )
    return chosen


def _refuse_unless_etcd_is_new(holders: Sequence[Candidate], unseen: dict[str, str]) -> None:
    for host, why in unseen.items():
        raise OutOfSight(
            f"No host that was asked has etcd's data, and {host} could not be asked ({why}). It may have it, so no "
            "new cluster is started. Run again once it can be."
        )
    for each in (each for each in holders if each.membership and (each.membership["etcd_has_run"] or each.has_data)):
        raise MusterError(
            f"etcd has run on {each.host}, and no host has its data now. An empty etcd would make every node stop its "
            "pods, so none is started. Mount the data's disk again, or run muster.kube.restore."
        )


def stranded(proxies: Mapping[str, Sequence[str]], before: Sequence[str], after: Sequence[str]) -> list[str]:
    """The nodes whose proxy would lose a member, and then list no majority. `proxies` has the addresses by node."""
    going = set(before) - set(after)
    return sorted(
        node
        for node, addresses in proxies.items()
        if going & set(addresses) and len(set(addresses) & set(after)) < quorum.majority(len(after))
    )
