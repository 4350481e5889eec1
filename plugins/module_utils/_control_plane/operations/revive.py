"""Brings back a control plane whose API is down, as after its certificates have expired."""

from __future__ import annotations

from ..planning.control_plane import ControlPlane
from .base import Changes, Operation, Steps, Target
from .build import WithoutApi
from .join import preparing, starting


class Revive(WithoutApi):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        if not cluster.running or (cluster.lead.serves and cluster.roster.etcd):
            return None
        # With no drain, window or hook, an edit is applied only where it may be the repair.
        edits = not (cluster.declared.scope.heals_only or cluster.lead.serves or cluster.roster.down)
        return cls(cluster, "bring the API back", Target(edits=edits, renews=True))

    def steps(self, changes: Changes) -> Steps:
        yield from preparing(self, changes, self.new_hosts)
        yield from self.repairing(changes)
        yield from starting(self.new_hosts)
