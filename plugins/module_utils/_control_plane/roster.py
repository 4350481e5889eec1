"""Decides, from what the candidates hold, which hosts are the control plane and whether a cluster may be started.

A cluster that cannot be reached is not a missing cluster. Only the hosts' own disks can say that there is none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._agent.model import Facts, Membership
from .._errors import InputError, MusterError
from .._values import listed
from .spec import OPTION, ClusterSpec

HIDDEN = "--limit or the play leaves it out"


class OutOfSight(MusterError):
    """The hosts that could be asked do not tell enough. A cluster that answers can still be used as it is."""


@dataclass(frozen=True)
class Candidate:
    host: str
    facts: Facts | None = field(default=None, repr=False)
    #: Why there are no facts.
    unseen: str = HIDDEN
    #: What kubelet_node_ip says.
    node_ips: Sequence[str] = ()
    #: How far its clock is ahead of the controller's.
    skew: float = 0

    @property
    def membership(self) -> Membership | None:
        """Only once it holds the cluster's keys. Before that, nothing on it is worth keeping."""
        found = self.facts and self.facts.membership
        return found if found and found["ca"] else None

    @property
    def is_worker(self) -> bool:
        return bool(self.facts and not self.facts.membership and ("kubelet" in self.facts.parts or self.facts.foreign))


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


def decide(spec: ClusterSpec, candidates: Sequence[Candidate], *, kubeconfig: str | None) -> Roster:
    """`kubeconfig` is the path of the user's kubeconfig, if that holds a cluster."""
    seen = {each.host: each.facts for each in candidates if each.facts}
    unseen = {each.host: each.unseen for each in candidates if not each.facts}
    holders = {each.host: each.membership for each in candidates if each.membership}
    _refuse_other_clusters(spec, seen, holders)
    if not holders:
        _refuse_unless_new(candidates, unseen, kubeconfig)
    recorded = list(dict.fromkeys(host for membership in holders.values() for host in membership["members"]))
    _refuse_removals(spec, recorded, holders, [each.host for each in candidates])
    if hidden := [host for host in recorded if unseen.get(host) == HIDDEN]:
        raise OutOfSight(f"{hidden[0]} is a control-plane host, and {HIDDEN}. Run with all of the control plane.")
    members = _filled(spec, recorded, candidates)
    with_data = [host for host in members if host in seen and seen[host].has_etcd_data]
    if not with_data:
        _refuse_unless_etcd_is_new(holders, unseen)
    # A host whose API server is up can also publish.
    by_fitness = sorted(holders, key=lambda host: (not holders[host]["api_ready"], host not in with_data))
    return Roster(
        members,
        lead=(by_fitness or members)[0],
        first=None if with_data else members[0],
        down=[host for host in members if host in unseen],
    )


def _refuse_other_clusters(spec: ClusterSpec, seen: dict[str, Facts], holders: dict[str, Membership]) -> None:
    for host, facts in seen.items():
        if (facts.control_plane and not facts.membership) or (facts.has_etcd_data and host not in holders):
            raise InputError(
                f"{OPTION}.control_plane.machines",
                f"{host} holds a control plane or etcd's data that this collection did not make. Take the host out; "
                "to use that cluster, set muster_kubeconfig and no muster_cluster.",
            )
    by_ca = {membership["ca"]: host for host, membership in holders.items()}
    if len(by_ca) > 1:
        raise InputError(
            f"{OPTION}.control_plane.machines",
            f"{' and '.join(by_ca.values())} hold different clusters. Keep the hosts of one of them only.",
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
            "new cluster is made. Run again once it can be, or take it out of control_plane.machines."
        )
    for worker in (each.host for each in candidates if each.is_worker):
        raise InputError(
            f"{OPTION}.control_plane.machines",
            f"{worker} is a node of a cluster already, and no candidate holds that cluster, so no new one is made. "
            "Add that cluster's control-plane hosts, or take this one out.",
        )
    if kubeconfig:
        raise InputError(
            "muster_kubeconfig",
            f"{kubeconfig} is for a cluster that no host of control_plane.machines holds, so no new one is made. "
            "Correct the machines. If that cluster is gone for good, or is another, move the file or name another.",
        )


def _refuse_removals(spec: ClusterSpec, recorded: list[str], holders: dict[str, Membership], hosts: list[str]) -> None:
    option = f"{OPTION}.control_plane"
    if missing := [host for host in recorded if host not in hosts]:
        raise InputError(
            f"{option}.machines",
            f"leaves out {listed(missing)}, and this release cannot remove or rename a member. Put it back.",
        )
    for host in (host for host, membership in holders.items() if host not in membership["members"]):
        raise InputError(f"{option}.machines", f"{host} joined the control plane under another name. Use that name.")
    if len(recorded) > spec.control_plane.size:
        raise InputError(
            f"{option}.size",
            f"the control plane has {len(recorded)} hosts ({listed(recorded)}), and this release cannot remove one. "
            f"Set it to {len(recorded) | 1}.",
        )


def _filled(spec: ClusterSpec, recorded: list[str], candidates: Sequence[Candidate]) -> list[str]:
    spares = [each.host for each in candidates if each.facts and not each.is_worker and each.host not in recorded]
    members = [*recorded, *spares][: spec.control_plane.size]
    if len(members) < spec.control_plane.size:
        others = [
            f"{each.host}: {each.unseen if not each.facts else 'it is a worker'}"
            for each in candidates
            if each.host not in members
        ]
        raise InputError(
            f"{OPTION}.control_plane.size",
            f"is {spec.control_plane.size}, and only {listed(members)} can be used"
            + (f" ({'; '.join(others[:5])})" if others else "")
            + ". Add blank hosts to machines.",
        )
    return members


def _refuse_unless_etcd_is_new(holders: dict[str, Membership], unseen: dict[str, str]) -> None:
    for host, why in unseen.items():
        raise OutOfSight(
            f"No host that was asked has etcd's data, and {host} could not be asked ({why}). It may have it, so no "
            "new cluster is started. Run again once it can be."
        )
    for host in (host for host, membership in holders.items() if membership["etcd_has_run"]):
        raise MusterError(
            f"etcd has run on {host}, and no host has its data now. An empty etcd would make every node stop its "
            "pods, so none is started. Mount the data's disk again, or restore it from an etcd snapshot."
        )
