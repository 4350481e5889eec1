"""What the controller's steps of a run share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from .._clients.kubernetes import Cluster
from .._cluster.lock import Lock
from .._host.reading import Problems
from .._module import Reporter
from .._run.state import RunState
from .._values import listed
from .hosts.work import HostWork
from .rounds.roster import Candidate
from .state import ClusterState, Declaration, Design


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
    check_mode: bool
    report: Reporter

    @cached_property
    def cluster(self) -> Cluster:
        cluster = Cluster.connect(self.connection)
        cluster.expect_a_restart()
        return cluster

    @property
    def lease(self) -> Lock:
        """The pools' lock, so that no node is drained while the control plane changes."""
        return Lock(self.cluster, self.declaration.holder)

    def seen(self, host: str) -> Candidate:
        return self.state.candidates.get(host) or Candidate(host)

    def candidates(self) -> list[Candidate]:
        """With the former members, unless one has gone to another cluster since."""
        former = [
            each
            for each in map(self.seen, self.declaration.former)
            if not (each.facts and each.facts.control_plane)
            or (each.record and each.record["cluster"] == self.declaration.spec.name)
        ]
        return [*map(self.seen, self.declaration.candidates), *(each.unwanted() for each in former)]

    def work(self, design: Design) -> list[HostWork]:
        return [self.state.work[host] for host in design.planned_hosts]

    def stop_at_problems(self) -> None:
        """Hosts with one problem share one line."""
        hosts: dict[str, list[str]] = {}
        for host in dict.fromkeys((*self.declaration.candidates, *self.declaration.former, *self.declaration.nodes)):
            for problem in self.state.problems.get(host, []):
                hosts.setdefault(problem, []).append(host)
        if hosts:
            raise Problems([f"{listed(names)}: {problem}" for problem, names in hosts.items()])
