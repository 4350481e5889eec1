"""Adds hosts to the control plane. They copy the configuration that runs on the lead."""

from __future__ import annotations

from collections.abc import Sequence

from ..._values import listed
from ..planning.control_plane import ControlPlane
from ..planning.steps import InstallPackages, JoinEtcd, Note, Prepare, ShareKeys, StartServers
from .base import Changes, Operation, Steps


class Join(Operation):
    @classmethod
    def learner(cls, cluster: ControlPlane) -> Operation | None:
        """etcd takes one learner at a time, and nothing else may happen while it has one."""
        gone = (*cluster.roster.down, *cluster.members.leaving)
        return cls._finishing(cluster, [host for host in cluster.members.learners[:1] if host not in gone])

    @classmethod
    def unfinished(cls, cluster: ControlPlane) -> Operation | None:
        return cls._finishing(cluster, [each.host for each in cluster.members.reachable if not each.in_service])

    @classmethod
    def _finishing(cls, cluster: ControlPlane, hosts: Sequence[str]) -> Operation | None:
        return cls(cluster, f"finish adding {listed(hosts)}", joining=hosts) if hosts else None

    @classmethod
    def spare(cls, cluster: ControlPlane) -> Operation | None:
        """A host that replaces a working one joins first, so that a bad spare costs nothing."""
        members, arriving = cluster.members, cluster.members.arriving
        if not arriving or cluster.obstacle:
            return None
        if not members.leaving:
            return cls(cluster, f"add {listed(arriving)} (size is {members.size})", joining=arriving)
        title = f"add {arriving[0]} (it replaces {members.leaving[0]})"
        return cls(cluster, title, joining=arriving[:1], needs_window=members.is_at_rest)

    def refuse_unsafe(self) -> None:
        self.cluster.members.refuse("add", self.joining[0], self.addresses[self.joining[0]])
        super().refuse_unsafe()

    def steps(self, changes: Changes) -> Steps:
        if len(self.cluster.roster.members) == 1:
            yield Note(
                "The control plane has one host, so the API may not answer until the second has joined etcd.", True
            )
            yield self.back_up()
        yield from preparing(self, changes, self.joining)
        yield from starting(self.joining)


def preparing(operation: Operation, changes: Changes, hosts: Sequence[str], *, restoring: bool = False) -> Steps:
    """A new host serves nobody yet, so all of them are prepared side by side."""
    yield InstallPackages([host for host in hosts if changes[host].node.packages])
    yield ShareKeys([operation.cluster.roster.lead] if hosts and not restoring else [])
    yield Prepare(hosts, [changes[host].line for host in hosts], restoring)


def starting(hosts: Sequence[str], first: str | None = None) -> Steps:
    """`first` runs etcd already. etcd lets five seconds pass between two joins, in which the others' servers start."""
    joining = [host for host in hosts if host != first]
    last = joining.pop() if len(joining) > 1 else ""
    yield from (JoinEtcd([host]) for host in joining)
    yield StartServers(hosts, joins_etcd_first=last)
