"""etcd's upkeep: a fragmented member, a full database and a corrupt member."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._agent.control_plane.context import ETCD
from ..._agent.control_plane.quorum import CORRUPT, NOSPACE
from ..._values import listed
from ..config.kubeadm_config import flags_of
from ..planning import steps
from ..planning.control_plane import ControlPlane
from ..snapshot import Candidate
from .base import Changes, Operation, Steps

#: In bytes. A smaller database is not worth a member's pause.
WORTHWHILE = 100 << 20


def is_safe_to_defragment(host: Candidate) -> bool:
    """An older etcd may lose data if it is interrupted."""
    release = host.tag(ETCD)
    return release >= (3, 6, 5) or (3, 5, 23) <= release < (3, 6)


def _leader_last(cluster: ControlPlane, hosts: Sequence[Candidate]) -> list[str]:
    leaders = [each["address"] for each in cluster.roster.etcd if each["leader"]]
    return sorted((each.host for each in hosts), key=lambda host: cluster.roster.addresses[host] in leaders)


@dataclass(frozen=True)
class Upkeep(Operation):
    hosts: Sequence[str] = ()


class Defragment(Upkeep):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        """It can wait for a day on which every member is up."""
        members, scope = cluster.members, cluster.declared.scope
        due = [
            each
            for each in cluster.in_service
            if (view := each.observation) and view["size"] > max(WORTHWHILE, 2 * view["size_in_use"])
            if is_safe_to_defragment(each)
        ]
        is_whole = not (members.in_maintenance or any(map(members.is_down, cluster.roster.members)))
        is_the_time = members.is_at_rest and cluster.window_is_open and not (scope.extra_work or scope.rotates)
        if not (due and is_whole and is_the_time) or cluster.snapshot.did(steps.Defragment):
            return None
        return cls(cluster, "defragment etcd", hosts=_leader_last(cluster, due))

    def steps(self, changes: Changes) -> Steps:
        for host in self.hosts:
            yield steps.Defragment([host], [f"{host}: give back the space that its database does not use"])


class MendSpace(Upkeep):
    """With no Lease, since taking that is a write."""

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        hosts = [each for each in cluster.in_service if ETCD in each.ready]
        if cluster.members.alarms != [NOSPACE] or not hosts or cluster.snapshot.did(steps.Disarm):
            return None
        if not all(map(is_safe_to_defragment, hosts)):
            return None
        return cls(
            cluster, "free etcd's space", hosts=_leader_last(cluster, hosts), is_last=cluster.declared.check_mode
        )

    def steps(self, changes: Changes) -> Steps:
        cluster, first = self.cluster, self.hosts[:1]
        written = dict(flags_of(cluster.kubeadm.shared, "etcd.local")).get("quota-backend-bytes", "")
        declared = int(written) if written.isdecimal() and not cluster.declared.scope.heals_only else 0
        quotas = {host: view["quota"] for host in self.hosts if (view := cluster.hosts[host].observation)}
        yield steps.Compact(first, ["drop the old revisions"])
        for host in self.hosts:
            yield steps.Defragment([host], [f"{host}: defragment"], checks_the_quorum=False)
            if declared > quotas[host]:
                yield steps.RaiseQuota([host], [f"{host}: raise the quota to {declared} bytes"], declared)
        yield steps.Disarm(first, [f"lift the alarm {NOSPACE}"], NOSPACE, max(declared, min(quotas.values())))


class ReplaceCorrupt(Upkeep):
    """Then it is a member that has lost its data, and joins again."""

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        """etcd names no member unless a majority agrees with each other."""
        roster = cluster.roster
        views = {host: view for host in roster.members if (view := cluster.hosts[host].observation) and view["members"]}
        named = {address for view in views.values() for address in view["corrupt"]}
        corrupt = [host for host, address in roster.addresses.items() if address in named]
        sound = [host for host in views if host not in corrupt]
        is_certain = len(named) == len(corrupt) == 1 and len(sound) == len(roster.members) - 1 >= 2
        if not is_certain or corrupt[0] in roster.down or cluster.snapshot.did(steps.Disarm):
            return None
        title = f"replace the data of {listed(corrupt)}, which etcd has found corrupt"
        return cls(cluster, title, hosts=[*corrupt, *sound], is_last=cluster.declared.check_mode)

    def steps(self, changes: Changes) -> Steps:
        corrupt, sound = self.hosts[:2]
        yield steps.SetDataAside([corrupt], [f"{corrupt}: stop it, and keep its data aside"])
        yield steps.Disarm([sound], [f"lift the alarm {CORRUPT}"], CORRUPT)
