"""`state: absent`: makes every host of the cluster blank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import InputError, MusterError
from ..._values import listed
from ..planning.control_plane import ControlPlane
from ..planning.roster import refuse_other_clusters
from ..planning.steps import Blank, RemoveKubeconfig
from ..snapshot import Worker
from .base import Changes, Operation, Steps


@dataclass(frozen=True)
class Teardown(Operation):
    plans_hosts = False
    workers: Sequence[str] = ()
    members: Sequence[str] = ()
    removes_kubeconfig: bool = False

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        """Only hosts that hold this very cluster. Its workers are known by the CA, or else by the cluster's name."""
        snapshot, declared, name = cluster.snapshot, cluster.declared, cluster.declared.spec.name
        if declared.spec.present or not declared.scope.builds:
            return None
        candidates, kubeconfig = list(snapshot.hosts.values()), snapshot.kubeconfig
        refuse_other_clusters(declared.spec, candidates)
        members, ca = (
            [e.host for e in candidates if e.record],
            next((e.trusts for e in candidates if e.membership), None),
        )
        others = [*(Worker.of(e) for e in candidates if not (e.facts and e.facts.control_plane)), *snapshot.workers]
        for each in (each for each in others if each.unseen and each.wanted):
            raise MusterError(
                f"{each.host} may hold a part of the cluster, and cannot be made blank ({each.unseen}). Bring it into "
                "reach, or take it out of the machines. Nothing was changed."
            )
        workers = [e.host for e in others if e.host not in members and (e.trusts & ca if ca else e.cluster == name)]
        if (hosts := [*workers, *members]) and not (declared.confirmed or declared.check_mode):
            raise InputError(
                "muster_confirm",
                f"state: absent destroys the cluster and all its data on {listed(hosts)}. If that is meant, run with "
                f"-e muster_confirm={name}.",
            )
        is_its_own = bool(members and kubeconfig and kubeconfig.is_ours and (not ca or kubeconfig.trusts & ca))
        title = f"make {listed(hosts, 100)} blank" if hosts else "no host holds it"
        return cls(cluster, title, is_last=True, workers=workers, members=members, removes_kubeconfig=is_its_own)

    @property
    def locked_hosts(self) -> list[str]:
        return list(self.members)

    def steps(self, changes: Changes) -> Steps:
        yield Blank(self.workers)
        # Before the last hosts are blank, since a kubeconfig with no cluster keeps a new one from being built.
        if self.removes_kubeconfig:
            yield RemoveKubeconfig()
        yield Blank(self.members)
