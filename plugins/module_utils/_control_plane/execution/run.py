"""What the controller's tasks share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from ..._clients.kubernetes import Cluster
from ..._cluster.lock import Holder, Lock
from ..._host.reading import Problems
from ..._module import Reporter
from ..._run.state import RunState
from ..._values import listed
from ..declaration import Declaration
from ..operations.base import Operation
from .state import ClusterState


class Sealed(Protocol):
    def read(self) -> dict[str, Any]: ...
    def write(self, value: dict[str, Any]) -> None: ...


@dataclass
class ClusterRun:
    state: ClusterState
    #: The state of the table of phases, which the pools use after the control plane.
    waves: RunState
    declaration: Declaration
    #: The connection options, with their token.
    connection: Mapping[str, Any]
    #: The kubeconfig of a run that writes none. Empty while the user's file will do.
    unsaved_kubeconfig: Sealed
    report: Reporter

    @cached_property
    def cluster(self) -> Cluster:
        cluster = Cluster.connect(self.connection)
        cluster.expect_a_restart()
        return cluster

    @cached_property
    def holder(self) -> Holder:
        return self.state.progress.read().holder

    @cached_property
    def operation(self) -> Operation:
        """Of this round, or of the last."""
        return self.state.round.read().operation

    @property
    def lease(self) -> Lock:
        """The pools' lock, so that no node is drained while the control plane changes."""
        return Lock(self.cluster, self.holder)

    def stop_at_problems(self) -> None:
        """Hosts with one problem share one line."""
        progress, hosts = self.state.progress.read(), dict[str, list[str]]()
        for host in dict.fromkeys((*self.declaration.candidates, *progress.former, *progress.workers)):
            for problem in self.state.seen(host).problems:
                hosts.setdefault(problem, []).append(host)
        if hosts:
            raise Problems([f"{listed(names)}: {problem}" for problem, names in hosts.items()])
