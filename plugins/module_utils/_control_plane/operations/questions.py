"""What a snapshot gets only once a decision needs it, since that takes the network. The controller answers at once."""

from __future__ import annotations

from ..._values import Version
from ..planning.control_plane import ControlPlane
from .base import Operation


class Question(Operation):
    plans_hosts = False


class ReadApi(Question):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        kubeconfig, lead = cluster.snapshot.kubeconfig, cluster.lead
        can_log_in = kubeconfig and not kubeconfig.has_expired(cluster.snapshot.now)
        answers = can_log_in and lead.serves and lead.in_service and cluster.roster.etcd
        return cls(cluster) if answers and not cluster.has_api else None


class FindReleases(Question):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        return question if (question := cls(cluster)).minors else None

    @property
    def minors(self) -> list[Version]:
        return [each for each in (self.cluster.release, *self.cluster.releases) if each.patch is None]
