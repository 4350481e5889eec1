"""Makes a control-plane host's plan: that of any node, with the cluster's own files on top."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from .. import _certificates as certificates
from .._agent.model import Facts
from .._clients.kubernetes import Cluster
from .._host import cluster_services, discovery, plan
from .._host.built import PROXY_URL
from .._host.containerd.spec import ContainerdSpec
from .._host.context import ControlPlaneHost, HostContext
from .._host.kubelet.spec import KubeletSpec
from .._host.parts import Render
from .._host.reading import Findings
from .._host.registration import Registration
from .._host.supplies import Supplies
from . import preflight, work
from .state import Design
from .work import HostWork


@dataclass(frozen=True)
class HostPlanner:
    design: Design
    supplies: Supplies
    render: Render
    findings: Findings

    def plan(
        self,
        host: str,
        kubelet: KubeletSpec,
        containerd: ContainerdSpec,
        facts: Facts,
        ca: str | None,
        cluster: Cluster | None,
    ) -> HostWork:
        """`ca` is None until the cluster has one, and `cluster` while its API cannot be asked."""
        design, kubeadm, address = self.design, self.design.kubeadm, self.design.built.servers[host]
        context = HostContext(
            work.as_control_plane(kubelet, kubeadm.spec, kubeadm.release, address),
            containerd,
            facts,
            time.time(),
            PROXY_URL,
            "".join(certificates.blocks(ca)) if ca else "(the new cluster's CA)\n",
            cluster=discovery.view(cluster, facts.node_name) if cluster else None,
            control_plane=ControlPlaneHost(kubeadm.shared["KubeletConfiguration"], kubeadm.spec.virtual_ip),
        )
        context = cluster_services.in_built_cluster(context, design.built, self.findings)
        node = plan.for_kubelet(context, self.supplies, self.render, self.findings)
        documents = kubeadm.for_host(address, facts.node_name, kubelet.endpoint)
        found = HostWork(
            host,
            context,
            node,
            documents,
            work.find_kubeadm(kubeadm.spec, kubeadm.release, facts.arch, self.supplies),
            work.reasons(facts.membership, documents, any_serves=any(design.serving.values())),
        )
        if found.is_new:
            self.findings.warnings += preflight.firewall_warnings(facts)
            self.findings.problems += preflight.name_is_taken(context)
        if cluster is None or self.findings.problems:
            return found
        return replace(found, outstanding=Registration(context, node, self.findings.warnings).outstanding(cluster))
