"""The hosts that could be asked do not tell enough, and the cluster answers, so the run goes on with its pools."""

from __future__ import annotations

from ..planning.control_plane import ControlPlane
from ..planning.roster import OutOfSight
from ..planning.steps import Note
from .base import Changes, Operation, Steps


class LeaveAlone(Operation):
    plans_hosts = False

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        reached = cluster.snapshot.reached
        try:
            _ = cluster.roster
        except OutOfSight:
            if cluster.declared.scope.backs_up_only or not (reached and reached.name == cluster.spec.name):
                raise
            return cls(cluster, is_last=True)
        return None

    def steps(self, changes: Changes) -> Steps:
        unseen = next(each for each in self.cluster.candidates if not each.facts)
        yield Note(f"The control plane is left alone, because {unseen.host} was not asked ({unseen.unseen}).", True)
