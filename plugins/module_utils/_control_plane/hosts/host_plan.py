"""Makes a control-plane host's plan: that of any node, with the cluster's own files on top."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from ... import _certificates as certificates
from ..._agent.model import Facts
from ..._clients.kubernetes import Cluster
from ..._host import cluster_services, discovery, plan, seeding
from ..._host.built import PROXY_URL
from ..._host.containerd.spec import ContainerdSpec
from ..._host.context import ControlPlaneHost, HostContext
from ..._host.kubelet.spec import KubeletSpec
from ..._host.model import HostPlan
from ..._host.parts import Blob, Render
from ..._host.reading import Findings
from ..._host.registration import Registration
from ..._host.sources import for_arch
from ..._host.supplies import Supplies
from ..._values import Version
from ..config.kubeadm_config import encryption_of, etcd_tag_of
from ..config.overrides import Document, patched
from ..rounds import preflight, renewal, upgrade
from ..rounds.roster import Candidate
from ..state import Design
from . import work
from .work import HostWork


@dataclass(frozen=True)
class HostPlanner:
    design: Design
    host: Candidate
    #: The member that a new host copies.
    lead: Candidate
    kubelet: KubeletSpec
    containerd: ContainerdSpec
    supplies: Supplies
    render: Render
    findings: Findings

    @property
    def _model(self) -> Candidate:
        return self.host if self.host.in_service else self.lead

    @property
    def _release(self) -> Version:
        """Of its static pods, after this round."""
        own = self._model.release if self._model.in_service else None
        return self.design.stage.release or own or self.design.kubeadm.release

    def declared(self, facts: Facts, release: Version) -> dict[str, Document]:
        stage, address = self.design.stage, self.design.addresses[self.host.host]
        encryption = stage.encryption or (encryption_of(self._model.applied) if self._model.in_service else None)
        kubeadm = replace(self.design.kubeadm, release=release, encryption=encryption)
        return kubeadm.for_host(address, facts.node_name, self.kubelet.endpoint)

    def _documents(self, facts: Facts) -> dict[str, Document]:
        stage = self.design.stage
        documents = self.host.applied if stage.is_held else self.declared(facts, self._release)
        if stage.is_held and not self.host.in_service:
            address = self.design.addresses[self.host.host]
            documents = work.rehosted(self.lead.applied, address, facts.node_name, self.kubelet.endpoint)
        # kubeadm may have upgraded it by hand since.
        changes: Document = {"kubernetesVersion": f"v{self._release}"}
        changes.update({"etcd": {"local": {"imageTag": stage.etcd_tag}}} if stage.etcd_tag else {})
        documents = {**documents, "ClusterConfiguration": patched(documents["ClusterConfiguration"], changes)}
        upgrade.refuse_unfit_etcd(etcd_tag_of(documents), self._release)
        return documents

    def _context(self, facts: Facts, ca: str | None, cluster: Cluster | None, version: Version | None) -> HostContext:
        """`version` is the kubelet's. None keeps the one that it has."""
        design, spec = self.design, self.design.kubeadm.spec
        context = HostContext(self.kubelet, self.containerd, facts, time.time())
        version = version or context.installed_version or self._release
        images = [version] if version.order > self._release.order else [self._release]
        own = work.as_control_plane(self.kubelet, spec, version, design.addresses[self.host.host], images)
        # With an API the table of phases drains the node, and a host that is not in service has nothing to drain.
        may_drain = design.stage.has_api or not self.host.in_service
        context = replace(
            context,
            spec=replace(
                own,
                allow_upgrade=own.allow_upgrade or may_drain,
                takeover=own.takeover or spec.adopt or bool(design.adopted),
            ),
            server=PROXY_URL,
            ca="".join(certificates.blocks(ca)) if ca else "(the new cluster's CA)\n",
            cluster=discovery.view(cluster, facts.node_name) if cluster else None,
            control_plane=ControlPlaneHost(self._documents(facts)["KubeletConfiguration"], spec.virtual_ip),
        )
        return discovery.with_network(cluster_services.in_built_cluster(context, design.built, self.findings), cluster)

    def _changes_the_node(self, facts: Facts) -> bool:
        """In most rounds it waits, so that it is drained once, at the end."""
        stage = self.design.stage
        is_new = not self.host.in_service or bool(
            stage.move and self.host.host in stage.move.hosts and stage.move.verb == "prove"
        )
        if is_new or stage.kind in ("take_over", "settle"):
            return True
        return not stage.is_held and (not stage.has_api or not facts.healthy)

    def plan(
        self, facts: Facts, ca: str | None, cluster: Cluster | None, *, renewed: bool, any_serves: bool
    ) -> HostWork:
        """`ca` is None until the cluster has one, and `cluster` while its API cannot be asked."""
        stage, spec = self.design.stage, self.design.kubeadm.spec
        follows = stage.kind == "settle" or not self.host.in_service
        context = self._context(facts, ca, cluster, self._release if follows else None)
        changes_the_node = self._changes_the_node(facts)
        node = plan.for_kubelet(context, self.supplies, self.render, self.findings) if changes_the_node else HostPlan()
        needs_kubeadm = not (stage.is_held and self.host.in_service) or stage.kind == "take_over"
        kubeadm = self.kubeadm(facts, self._release) if needs_kubeadm else None
        renews = not renewed and stage.kind in ("revive", "renew", "upgrade", "encrypt", "settle", "build")
        pems = facts.observation["certificates"] if facts.observation and renews else {}
        found = HostWork(self.host.host, context, node, self._documents(facts), kubeadm)
        found = work.with_reasons(
            found, due=renewal.first_due(pems, spec.renew_before, context.now), any_serves=any_serves
        )
        if found.is_new:
            self.findings.problems += preflight.name_is_taken(context)
        if cluster is None or self.findings.problems or not changes_the_node:
            return found
        return replace(found, outstanding=Registration(context, node, self.findings.warnings).outstanding(cluster))

    def kubeadm(self, facts: Facts, release: Version) -> Blob:
        return work.find_kubeadm(self.design.kubeadm.spec, release, facts.arch, self.supplies)

    def foresee_upgrade(self, facts: Facts, ca: str | None) -> HostPlan:
        """Notes what would stop the kubelet's upgrade at the end. Returns a plan that only brings the images."""
        design, later = self.design, Findings()
        context = self._context(replace(facts, api={}), ca, None, design.releases[-1])
        plan.for_kubelet(context, self.supplies, self.render, later)
        self.findings.problems += later.problems
        seeds = work.as_control_plane(
            self.kubelet, design.kubeadm.spec, design.releases[-1], "", design.releases
        ).seed_images
        archives = seeding.Seeding()
        for source in for_arch(seeds, facts.arch):
            with self.findings.collected():
                archives.add(source.filled(facts.arch), facts, self.supplies)
        return HostPlan(seeding=archives)
