"""Starts a new cluster, or finishes a build that was cut short. With no API there are no drains, hooks or windows."""

from __future__ import annotations

from ..._errors import MusterError
from ..._values import listed
from ..planning.control_plane import ControlPlane
from ..planning.sharing import sharing
from ..planning.steps import CreateEtcd, InstallPackages, Repair, Turn
from ..planning.turns import with_no_node
from ..snapshot import Candidate
from .base import Changes, Operation, Steps, Target
from .join import preparing, starting


class WithoutApi(Operation):
    def changes_node(self, host: Candidate) -> bool:
        return not host.in_service or self.target.edits

    @property
    def new_hosts(self) -> list[str]:
        return [host for host in self.planned_hosts if not self.cluster.hosts[host].in_service]

    def refuse_unsafe(self) -> None:
        cluster, scope = self.cluster, self.cluster.declared.scope
        if scope.extra_work or (scope.heals_only and not cluster.running):
            raise MusterError(
                f"The control plane {'does not answer' if cluster.running else 'has not been built'}, so "
                f"muster.kube.{scope.name} can do nothing. Run muster.kube.cluster first."
            )
        super().refuse_unsafe()
        if self.new_hosts and (down := [h for h in cluster.roster.down if h not in cluster.declared.in_maintenance]):
            raise MusterError(
                f"The build cannot go on while {listed(down)} cannot be reached. Bring that up. "
                f"({cluster.why_unseen(down)})"
            )

    def repairing(self, changes: Changes) -> Steps:
        """First all at once, since none is healthy without the others. Then each is verified before the next."""
        due = {host: each for host, each in changes.items() if each.summary and each.host.in_service}
        yield InstallPackages([host for host, each in due.items() if each.node.packages])
        yield Repair(list(due), [each.line for each in due.values()])
        for host, each in due.items():
            # A node of a tunnel network may not have its pod range yet.
            pod = each.node.level not in ("none", "quiet") and self.cluster.built.provider == "routed"
            step = with_no_node(host, host, "; ".join(each.summary))
            yield Turn([host], step=step, starts_a_pod=pod, renews=bool(each.due))


class Build(WithoutApi):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        if cluster.has_api:
            return None
        target = Target(edits=not cluster.declared.scope.heals_only, renews=True)
        # Only hooks call for another round, in which each new host takes a turn.
        is_last = not (cluster.running or cluster.policy.hooks)
        return cls(cluster, "finish the build" if cluster.ca else "build", target, is_last=is_last)

    def steps(self, changes: Changes) -> Steps:
        first = self.cluster.roster.first
        yield from preparing(self, changes, self.new_hosts)
        yield CreateEtcd([first] if first else [])
        yield from self.repairing(changes)
        yield from starting(self.new_hosts, first)
        yield from sharing(self, changes)
        yield self.back_up(before_a_change=False)
