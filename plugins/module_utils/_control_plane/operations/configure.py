"""All that the other operations have left: the configuration, the kubelets, certificates, and a patch or roll."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

from ..._agent.control_plane.context import COMPONENTS, validity_period_of
from ..._pool.options.windows import next_opening_in_words
from ..._values import listed
from ..planning.control_plane import ControlPlane
from ..planning.sharing import sharing
from ..planning.steps import AwaitHealth, FetchCredential, Note
from ..planning.turns import rolling
from ..snapshot import Candidate
from .base import Changes, Operation, Steps, Target

#: Only renewals, a patch or roll, and the return of a host that is out of service.
_URGENT_ONLY = Target(renews=True)


@dataclass(frozen=True)
class Configure(Operation):
    #: Why another operation is not taken now.
    note: Note | None = None

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation:
        scope, release = cluster.declared.scope, str(cluster.release)
        if scope.heals_only:
            return cls(cluster, "maintain", _URGENT_ONLY, is_last=True)
        is_behind = any(each.notes.get("version", release) != release for each in cluster.in_service)
        title = scope.extra_work or (f"upgrade the kubelets to {release}" if is_behind else "change")
        return cls(cluster, title, Target(edits=True, upgrades_kubelets=True, renews=True), is_last=True)

    @classmethod
    def while_waiting(cls, operation: Operation) -> Operation | None:
        """In place of an operation that may not be taken now."""
        cluster, title = operation.cluster, operation.title
        if isinstance(operation, Configure) or not (operation.plans_hosts and cluster.has_api):
            return None
        members, kind = cluster.members, cluster.declared.scope.extra_work
        if kind:
            note = Note(f"Left for muster.kube.cluster: {title}")
        elif operation.needs_window and not cluster.window_is_open:
            opening = next_opening_in_words(cluster.policy.windows, cluster.snapshot.now)
            text = f"The control plane waits for a maintenance window to {title}. The next opens on {opening}."
            note = Note(f"{text} Run again then, or set muster_ignore_windows=true.")
        elif not (operation.needs_everyone and members.in_maintenance):
            return None
        elif away := [h for h in members.in_maintenance if h in (*members.set_aside, *cluster.roster.down)]:
            note = Note(f"The control plane puts this off while {listed(away)} is in maintenance: {title}.", True)
        else:
            return cls(cluster, f"bring {listed(members.in_maintenance)} back from maintenance", _URGENT_ONLY)
        return cls(cluster, kind or "maintain", _URGENT_ONLY, is_last=True, note=note)

    def changes_node(self, host: Candidate) -> bool:
        return self.target.edits or not host.in_service

    def steps(self, changes: Changes) -> Steps:
        cluster, every = self.cluster, self.cluster.spec.backups.every
        if self.note:
            yield self.note
        if cluster.declared.scope.heals_only and every and cluster.snapshot.now - cluster.snapshot.backed_up >= every:
            yield self.back_up(before_a_change=False)
        if self.target.edits:
            yield from rolling(self, changes, then=chain(sharing(self, changes), self._kubeconfig_again(changes)))
            idle = [
                each.host
                for host, each in changes.items()
                if not each.summary and host not in cluster.members.in_maintenance
            ]
            yield AwaitHealth([each.host for each in idle if set(COMPONENTS) - set(each.ready)])
        else:
            yield from rolling(self, changes, urgent_only=True)

    def _kubeconfig_again(self, changes: Changes) -> Steps:
        """One that this run began with was issued for the period that the lead had then."""
        cluster, lead = self.cluster, changes.get(self.cluster.roster.lead)
        is_edited = lead and validity_period_of(lead.documents) != validity_period_of(lead.host.applied)
        if is_edited and cluster.snapshot.did(FetchCredential):
            line = f"write {cluster.declared.kubeconfig}, with the new certificateValidityPeriod"
            yield FetchCredential([cluster.roster.lead], [line])
