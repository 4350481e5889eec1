"""Turns encryption on in two passes, so that no API server ever meets a Secret that it cannot read."""

from __future__ import annotations

from ..config.kubeadm_config import encryption_of
from ..planning.control_plane import ControlPlane
from ..planning.steps import ShareKeys
from ..planning.turns import rolling
from .base import Changes, Operation, Steps, Target


class Encrypt(Operation):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        passes = {encryption_of(each.applied) for each in cluster.in_service}
        if passes == {"write"} or not cluster.spec.encrypt_secrets or cluster.declared.scope.heals_only:
            return None
        title = f"let every API server {'read encrypted' if 'off' in passes else 'encrypt'} Secrets"
        target = Target(edits=True, encryption="read" if "off" in passes else "write", renews=True)
        return cls(cluster, title, target, needs_window=True, needs_everyone=True)

    def steps(self, changes: Changes) -> Steps:
        yield self.back_up()
        if self.target.encryption == "read":
            yield ShareKeys([self.cluster.roster.lead])
        yield from rolling(self, changes)
