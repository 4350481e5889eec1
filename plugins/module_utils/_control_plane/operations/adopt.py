"""Takes over the hosts of a cluster that kubeadm made. It restarts no static pod, and ends the run."""

from __future__ import annotations

from ..._values import listed
from ..config.overrides import differences
from ..planning.control_plane import ControlPlane
from ..planning.sharing import sharing
from ..planning.steps import AdoptHosts, Note
from ..planning.turns import rolling
from ..snapshot import Candidate
from .base import Changes, Operation, Steps, refuse_while_down


class Adopt(Operation):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        is_due = cluster.adopting or any(each.facts and each.facts.foreign for each in cluster.in_service)
        return cls(cluster, "be adopted", is_last=True) if is_due and not cluster.declared.scope.heals_only else None

    def refuse_unsafe(self) -> None:
        super().refuse_unsafe()
        refuse_while_down(self.cluster, self.title)

    def changes_node(self, host: Candidate) -> bool:
        return True

    def steps(self, changes: Changes) -> Steps:
        cluster, hosts = self.cluster, [each.host for each in self.cluster.adopting]
        yield AdoptHosts(
            hosts, [f"{listed(hosts)}: write the record, and add the proxy to the API server's certificate"]
        )
        yield from rolling(self, changes, then=sharing(self, changes))
        running, declared = changes[cluster.roster.lead].documents, cluster.kubeadm.shared
        differing = [path for kind in declared for path in differences(running.get(kind, {}), declared[kind])]
        pending = [
            *([f"change {listed(differing)}"] if differing else []),
            *(f"add {host}" for host in cluster.members.arriving),
            *(f"remove {host}" for host in cluster.members.leaving),
            *(f"upgrade the servers to {release}" for release in cluster.releases),
        ]
        if pending:
            yield Note(
                "The cluster differs from muster_cluster. The run that adopts it restarts none of its servers, so "
                f"the next run will: {'; '.join(pending)}.",
                is_warning=True,
            )
