"""The playbook `backup`."""

from __future__ import annotations

from dataclasses import dataclass

from ..._errors import MusterError
from ..planning.control_plane import ControlPlane
from ..planning.steps import BackUp, Note
from .base import Changes, Operation, Steps


@dataclass(frozen=True)
class Backup(Operation):
    plans_hosts = False
    host: str = ""

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        """A member that has lost its quorum still has the data."""
        if not cluster.declared.scope.backs_up_only:
            return None
        for each in (cluster.lead, *cluster.in_service):
            if each.in_service and each.observation and each.observation["members"]:
                return cls(cluster, f"back up {each.host} to {cluster.declared.backups}", is_last=True, host=each.host)
        raise MusterError("No host's etcd answers, so there is nothing to back up. Run muster.kube.cluster first.")

    def steps(self, changes: Changes) -> Steps:
        if not self.cluster.roster.etcd:
            yield Note(f"etcd has no quorum, so this backup holds what {self.host} had seen when it lost that.", True)
        yield BackUp([self.host], before_a_change=False)
