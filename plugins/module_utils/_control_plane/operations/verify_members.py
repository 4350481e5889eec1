"""Takes the hosts that have joined through the checks and hooks of a new node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._values import listed
from ..planning.control_plane import ControlPlane
from ..planning.turns import node_step, taking
from ..snapshot import Candidate
from .base import Changes, Operation, Steps, Target


@dataclass(frozen=True)
class VerifyMembers(Operation):
    hosts: Sequence[str] = ()

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        members = cluster.members
        # Two members are not left waiting for a check, since that is the one size which survives no failure at all.
        if members.arriving and not (members.is_at_rest or members.leaving):
            return None
        staying = [each for each in members.reachable if each.host not in members.leaving]
        hosts = [each.host for each in staying if each.membership and each.membership["unproven"]]
        return cls(cluster, f"verify {listed(hosts)}", Target(renews=True), hosts=hosts) if hosts else None

    def changes_node(self, host: Candidate) -> bool:
        return host.host in self.hosts

    def steps(self, changes: Changes) -> Steps:
        yield from taking(
            self, changes, [node_step(self, host, "join", "apply", "it has joined") for host in self.hosts]
        )
