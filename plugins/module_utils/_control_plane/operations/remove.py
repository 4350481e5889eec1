"""Takes one host out of the control plane, and makes it blank."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..planning.control_plane import ControlPlane
from ..planning.turns import node_step, taking
from .base import Changes, Operation, Steps


@dataclass(frozen=True)
class Remove(Operation):
    reason: str = ""
    #: It serves nobody, so nothing waits for it, and no window or hook holds it up.
    is_dead: bool = False

    @classmethod
    def dead(cls, cluster: ControlPlane) -> Operation | None:
        for host, reason in _of_no_use(cluster):
            return cls(cluster, f"remove {host} ({reason})", leaving=host, reason=reason, is_dead=True)
        return None

    @classmethod
    def surplus(cls, cluster: ControlPlane) -> Operation | None:
        members = cluster.members
        if not members.leaving or len(cluster.roster.members) <= members.size or cluster.obstacle:
            return None
        host, reason = members.leaving[0], members.why_leaving(members.leaving[0])
        return cls(cluster, f"remove {host} ({reason})", leaving=host, needs_window=members.is_at_rest, reason=reason)

    def refuse_unsafe(self) -> None:
        if self.leaving in self.addresses:
            self.cluster.members.refuse("remove", self.leaving, self.addresses[self.leaving])
        super().refuse_unsafe()

    def steps(self, changes: Changes) -> Steps:
        if not self.is_dead:
            yield self.back_up()
        how = {"dead": self.is_dead, "heals": self.is_dead, "may_strand_pods": True}
        yield from taking(self, changes, [node_step(self, self.leaving, "retire", "remove", self.reason, **how)])


def _of_no_use(cluster: ControlPlane) -> Iterator[tuple[str, str]]:
    """Each host with its reason, the most urgent first."""
    members, roster, hosts = cluster.members, cluster.roster, cluster.hosts
    for host in members.learners:
        yield host, "it never finished joining"
    for host in members.leaving:
        if members.is_down(host) or not (host in roster.down or hosts[host].in_service):
            yield host, members.why_leaving(host)
    for host in filter(members.is_to_be_replaced, roster.members):
        yield host, "it is dead, and a spare takes its place"
    # etcd takes a member back only while all the others are healthy.
    for each in [each for each in members.reachable if not each.has_data][1:]:
        yield each.host, "it has lost its data"
    for host, member in cluster.phases.items():
        if member.state == "retiring" and host not in roster.members:
            yield host, "an earlier run did not finish"
    for host in roster.former:
        if hosts[host].has_data or host in roster.superseded or host not in members.arriving:
            yield host, "it is no longer a member"
