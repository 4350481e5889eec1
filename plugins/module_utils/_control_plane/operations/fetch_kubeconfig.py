"""Gives this controller a kubeconfig, if it has none or that is about to expire, or a rotation has superseded it."""

from __future__ import annotations

from ..planning.control_plane import ControlPlane
from ..planning.steps import FetchCredential, Note
from .base import Changes, Operation, Steps


class FetchKubeconfig(Operation):
    plans_hosts, is_read_only = False, True

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        snapshot, found = cluster.snapshot, cluster.snapshot.kubeconfig
        expires = not found or (found.expiry and found.expiry.is_due(cluster.spec.renew_before, snapshot.now))
        # A rotation supersedes it more than once.
        is_due = (expires and not snapshot.did(FetchCredential)) or (
            found and found.is_superseded(cluster.lead.authorities)
        )
        is_fresh = any(isinstance(step, FetchCredential) for step in snapshot.done[-1:])
        if is_due and cluster.lead.serves and cluster.lead.in_service and not is_fresh:
            return cls(cluster, "renew the kubeconfig" if found else "")
        return None

    def steps(self, changes: Changes) -> Steps:
        declared = self.cluster.declared
        # That this controller lacks a file is no change to the cluster.
        yield FetchCredential([self.cluster.roster.lead], [f"write {declared.kubeconfig}"] if self.title else [])
        if declared.check_mode and not self.title:
            yield Note(
                f"This check fetches a credential and does not save it. A real run writes {declared.kubeconfig}."
            )
