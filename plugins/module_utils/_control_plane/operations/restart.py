"""The first thing that healing tries. Any run but a timer's puts such a host right by its Change."""

from __future__ import annotations

from dataclasses import dataclass

from ..planning.control_plane import ControlPlane
from ..planning.turns import node_step, taking
from .base import Changes, Operation, Steps


@dataclass(frozen=True)
class Restart(Operation):
    host: str = ""

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        members, heals = cluster.members, cluster.declared.scope.heals_only and cluster.policy.autohealing
        for host in (each.host for each in members.reachable if heals):
            is_spared = host in members.in_maintenance or cluster.phases[host].restarted or cluster.phases[host].phase
            if members.not_ready_for(host) >= cluster.policy.healing.restart_after and not is_spared:
                return cls(cluster, f"restart {host}", host=host)
        return None

    def steps(self, changes: Changes) -> Steps:
        step = node_step(self, self.host, "heal", "restart", "its Node is not Ready", heals=True, restarts_to_heal=True)
        yield from taking(self, changes, [step])
