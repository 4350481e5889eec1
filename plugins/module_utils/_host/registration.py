"""Keeps a registered Node in line: its labels and taints, its serving certificate, and no token left behind."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from .. import _certificates as certificates
from .._agent import layout
from .._clients.kubernetes import ApiError, Cluster, Object, if_permitted, path
from .._clock import Deadline
from .._cluster import serving, tokens
from .._cluster.built import PROXY_LISTS
from .._cluster.volumes import read_local_volumes
from .._errors import InputError, MusterError
from .._pool.model import Node
from .context import HostContext
from .kubelet import marks
from .kubelet.superseded import is_superseded
from .model import HostPlan
from .preflight import machine_id


@dataclass
class Registration:
    context: HostContext
    plan: HostPlan
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.context.facts.node_name

    def drift(self, node: Object | None) -> marks.Drift:
        spec = self.context.spec
        remembered = self.context.notes.get("marks", marks.NONE.keys)
        return marks.drift(node or {"metadata": {}, "spec": {}}, spec.marks, spec.pool_marks, remembered)

    def outstanding(self, cluster: Cluster | None) -> list[str]:
        """What `carry_out` would do. With no credentials that is nothing, and the drift is reported instead."""
        context, node = self.context, self.context.node
        if self.plan.goal != "present":
            if not (cluster and node and self._deletes_node):
                return []
            self._refuse_stranding(cluster, Node.from_api(node))
            return ["its Node is to be deleted"]
        drift = self.drift(node)
        if cluster is None:
            self._report(drift)
            return []
        reasons = ["its labels or taints changed"] if node and drift.patch else []
        if node and self._was_behind(node):
            reasons.append("its proxy is noted as out of date")
        with if_permitted():
            if tokens.leftovers(cluster, [self.name], others=not context.by_pool):
                reasons.append("a bootstrap token was left behind")
        if node and self._serves_by_request:
            sound = self._sound_requests(cluster)
            if sound or not self._held or not serving.is_recorded(cluster, self.name, self._held):
                reasons.append("its serving certificate needs approval")
        return reasons

    def carry_out(self, cluster: Cluster) -> None:
        node = self.context.node
        if self.plan.goal != "present":
            if node and self._deletes_node:
                cluster.delete(path("nodes", self.name), uid=node["metadata"]["uid"])
            return
        with if_permitted():
            tokens.remove_leftovers(cluster, [self.name])
        node = self._mark(cluster)
        if node and self._was_behind(node):
            cluster.patch(path("nodes", self.name), {"metadata": {"annotations": {PROXY_LISTS: None}}})
        if node and self._serves_by_request:
            serving.record(cluster, node, self._serve(cluster))
        elif node and layout.SERVING_PEM in self.context.facts.certificates:
            with if_permitted():
                serving.record(cluster, node, None)

    def _refuse_stranding(self, cluster: Cluster, node: Node) -> None:
        if not node.ready or self.context.spec.abandon_volumes:
            return
        if objection := read_local_volumes(cluster).objection([node.name], "kubelet_abandon_volumes"):
            raise InputError("kubelet_state", f"{node.name} cannot be removed, because {objection}")

    def _was_behind(self, node: Object) -> bool:
        return bool(self.context.built) and PROXY_LISTS in (node["metadata"].get("annotations") or {})

    @property
    def _deletes_node(self) -> bool:
        """A pool deletes its own Nodes, after their pods."""
        context = self.context
        ours = context.node and machine_id(context.node) == context.facts.machine_id
        return bool(ours and self.plan.goal == "absent" and context.notes.get("registers") and not context.by_pool)

    def _report(self, drift: marks.Drift) -> None:
        if self.context.node:
            unwanted = set(drift.before.lines()) - set(drift.after.lines())
            missing = set(drift.after.lines()) - set(drift.before.lines())
        else:
            closed = {key: value for key, value in drift.after.labels.items() if not marks.kubelet_may_set(key)}
            unwanted, missing = set(), set(marks.Marks.of(closed, ()).lines())
        lines = [*(f"lacks the {each}" for each in sorted(missing)), *(f"has the {each}" for each in sorted(unwanted))]
        if self._serves_by_request and not self._held:
            lines.append("waits for its serving certificate to be approved")
        if lines and not self.context.spec.standalone:
            self.warnings.append(
                f"The node {self.name} {', '.join(lines)}. A node cannot change that itself: set muster_kubeconfig."
            )

    def _mark(self, cluster: Cluster) -> Object | None:
        for _attempt in Deadline(self.context.spec.timeout).attempts(first=0.02):
            node = cluster.find(path("nodes", self.name))
            patch = node and self.drift(node).patch
            try:
                return cluster.patch(path("nodes", self.name), patch) if patch else node
            except ApiError as error:
                if error.status != 409:
                    raise
        raise MusterError(f"The node {self.name} kept changing while its labels and taints were set. Run again.")

    @property
    def _serves_by_request(self) -> bool:
        return bool(self.plan.config.get("serverTLSBootstrap")) and self.context.spec.register_node

    @property
    def _known_names(self) -> list[str]:
        facts = self.context.facts
        usable = [address for address in facts.addresses if not address.startswith(("127.", "::1", "fe80:"))]
        return [facts.node_name, facts.hostname, *(self.plan.notes["node_ips"] or usable)]

    @property
    def _on_host(self) -> certificates.Subject | None:
        return certificates.certificate(self.context.facts.certificates.get(layout.SERVING_PEM, ""))

    @property
    def _held(self) -> certificates.Subject | None:
        """The host's certificate, if it is still valid and for the addresses that the node will have."""
        held = self._on_host
        fits = held and set(self.plan.notes["node_ips"]) <= set(held.sans) <= set(self._known_names)
        return held if held and fits and held.expires > time.time() and not self.plan.renews_serving else None

    def _sound_requests(self, cluster: Cluster) -> list[Object]:
        sound = []
        for csr in serving.pending(serving.requests(cluster).get(self.name, [])):
            if reason := serving.objection(csr, self.name, self._known_names):
                self.warnings.append(f"The serving CSR {csr['metadata']['name']} was not approved: {reason}.")
            else:
                sound.append(csr)
        return sound

    def _serve(self, cluster: Cluster) -> certificates.Subject:
        """The certificate that the kubelet serves from now on."""
        for _attempt in Deadline(self.context.spec.timeout, lambda: self._awaits_signing(cluster)).attempts(longest=1):
            fresh = [serving.approve(cluster, csr) for csr in self._sound_requests(cluster)]
            found = [each for each in (*fresh, self._held or self._issued_by_others(cluster)) if each]
            if found:
                return max(found, key=lambda certificate: certificate.expires)
        refused = " ".join(dict.fromkeys(self.warnings)) or "Check that the controller manager signs for kubelets."
        raise MusterError(f"The node {self.name} got no serving certificate. {refused}")

    def _awaits_signing(self, cluster: Cluster) -> bool:
        """In a cluster of ours that is sure to come, though a slow machine's controller manager starts late."""
        ours = self.context.built and not self.context.built.adopted
        return bool(ours) and any(map(serving.is_unsigned, serving.requests(cluster).get(self.name, [])))

    def _issued_by_others(self, cluster: Cluster) -> certificates.Subject | None:
        """A cluster may run an approver of its own. Older requests than the Node are from its earlier life."""
        born = cluster.get(path("nodes", self.name))["metadata"]["creationTimestamp"]
        # A restore brings back requests whose certificates the kubelet has since replaced, and has no key for.
        earliest = self._on_host.starts if self._on_host else 0
        for csr in serving.requests(cluster).get(self.name, []):
            current = csr["metadata"]["creationTimestamp"] >= born
            found = current and not serving.objection(csr, self.name, self._known_names) and serving.issued(csr)
            if found and found.starts >= earliest and not is_superseded(found, self.context):
                return found
        return None
