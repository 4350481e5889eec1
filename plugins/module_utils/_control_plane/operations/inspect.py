"""Before a cluster that kubeadm made is adopted, reads the configuration that it runs on."""

from __future__ import annotations

from ..config import adoption
from ..planning.control_plane import ControlPlane
from ..planning.steps import InspectHosts
from .base import Changes, Operation, Steps


class Inspect(Operation):
    plans_hosts, is_read_only = False, True

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        for each in cluster.adopting:
            adoption.refuse_unfit(each)
        # A host that kubeadm has joined to a cluster of ours follows the others.
        if not cluster.adopting or any(each.in_service for each in cluster.snapshot.hosts.values()):
            return None
        adoption.refuse_strangers(cluster.adopting)
        if not all(each.inspection for each in cluster.adopting):
            return cls(cluster)
        if not cluster.declared.confirmed:
            adoption.refuse_losing_edits(cluster.declared.spec.name, cluster.adopting)
        return None

    def steps(self, changes: Changes) -> Steps:
        yield InspectHosts([each.host for each in self.cluster.adopting])
