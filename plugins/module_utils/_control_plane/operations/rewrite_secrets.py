"""Once every API server encrypts, has them encrypt the Secrets from before."""

from __future__ import annotations

from ..planning.control_plane import ControlPlane
from ..planning.steps import RewriteAll, SaveRecords
from .base import Changes, Operation, Steps


class RewriteSecrets(Operation):
    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        if cluster.fixed["encrypt_secrets"] or not cluster.spec.encrypt_secrets or cluster.declared.scope.heals_only:
            return None
        return cls(cluster, "rewrite every Secret, so that it is encrypted", needs_everyone=True)

    def steps(self, changes: Changes) -> Steps:
        yield RewriteAll(lines=["write each Secret back as it is"])
        yield SaveRecords(list(changes), fixed={**self.cluster.fixed, "encrypt_secrets": True})
