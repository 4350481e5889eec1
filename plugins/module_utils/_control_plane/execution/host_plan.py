"""Makes a control-plane host's plan: that of any node, with the cluster's own files on top."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ... import _certificates as certificates
from ..._agent.model import Facts
from ..._clients.kubernetes import Cluster
from ..._cluster.built import PROXY_URL
from ..._host import cluster_services, discovery, plan, seeding
from ..._host.containerd.spec import ContainerdSpec
from ..._host.context import ControlPlaneHost, HostContext
from ..._host.kubelet.spec import KubeletSpec
from ..._host.model import HostPlan
from ..._host.parts import Blob, Render
from ..._host.preflight import machine_id
from ..._host.reading import Findings
from ..._host.registration import Registration
from ..._host.sources import for_arch
from ..._host.supplies import Supplies
from ..._labels import CONTROL_PLANE_LABEL
from ..._values import Version
from ..config import addressing
from ..config.spec import OPTION, ClusterSpec
from ..operations.base import Operation
from ..planning.changes import Change, NodeChange
from ..planning.stages import Stage
from .kubeadm_binary import find_kubeadm

CRI_SOCKET = "kubeadm.alpha.kubernetes.io/cri-socket"


@dataclass(frozen=True)
class HostWork:
    """A Change, with all that it takes to carry it out."""

    change: Change
    context: HostContext
    node: HostPlan
    #: None unless the host lacks it.
    kubeadm: Blob | None
    #: Before an upgrade: what brings its archives, and on the lead the images of each of its releases.
    archives: HostPlan = field(default_factory=HostPlan)
    images: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class HostPlanner:
    operation: Operation
    change: Change
    kubelet: KubeletSpec
    containerd: ContainerdSpec
    supplies: Supplies
    render: Render
    findings: Findings

    def _context(self, facts: Facts, ca: str | None, api: Cluster | None, version: Version | None) -> HostContext:
        """`version` is the kubelet's. None keeps the one that it has."""
        cluster, host, release = self.operation.cluster, self.change.host, self.change.release
        target, context = self.operation.target, HostContext(self.kubelet, self.containerd, facts, time.time())
        version = version or context.installed_version or release
        images = [max(version, release, key=lambda each: each.order)]
        own = as_control_plane(self.kubelet, cluster.spec, version, self.operation.addresses[host.host], images)
        # With an API the table of phases drains the node, and a host that is not in service has nothing to drain.
        may_drain = cluster.has_api or not host.in_service
        may_take_over = cluster.spec.adopt or bool(cluster.adopted)
        context = replace(
            context,
            spec=replace(own, allow_upgrade=own.allow_upgrade or may_drain, takeover=own.takeover or may_take_over),
            server=PROXY_URL,
            ca="".join(certificates.blocks(ca)) if ca else "(the new cluster's CA)\n",
            # The kubelet's skew is judged against the servers as they will be by then.
            cluster=replace(discovery.view(api, facts.node_name), version=release) if api else None,
            control_plane=ControlPlaneHost(
                self.change.documents["KubeletConfiguration"],
                cluster.spec.virtual_ip,
                list(addressing.of_workers(cluster.snapshot.first_workers, cluster.built).values()),
                cluster.spec.endpoint.url if cluster.spec.endpoint else None,
            ),
            signer=rotation["new_ca"] if (rotation := cluster.rotation) and target.rotation >= Stage.SERVE else "",
        )
        return discovery.with_network(cluster_services.in_built_cluster(context, cluster.built, self.findings), api)

    def plan(self, facts: Facts, ca: str | None, api: Cluster | None) -> HostWork:
        """`ca` is None until the cluster has one, and `api` while that cannot be asked."""
        operation, change, host, findings = self.operation, self.change, self.change.host, self.findings
        follows = operation.target.upgrades_kubelets or not host.in_service
        context, node, summary = (
            self._context(facts, ca, api, change.release if follows else None),
            HostPlan(),
            NodeChange(),
        )
        if operation.changes_node(host):
            node = plan.for_kubelet(context, self.supplies, self.render, findings)
            is_another = node.notes and node.notes["version"] != str(context.installed_version)
            outstanding = self._outstanding(context, node, api) if api and not findings.problems else []
            pauses = host.in_service and bool(is_another or node.clear_pods)
            summary = NodeChange(node.reasons, node.mends, node.packages, pauses, outstanding, node.services)
        # A control-plane host that was installed anew comes back under its name, with another machine id.
        is_a_workers = context.node and CONTROL_PLANE_LABEL not in context.node["metadata"].get("labels", {})
        if not host.in_service and context.node and is_a_workers and machine_id(context.node) != facts.machine_id:
            findings.problems.append(
                f"The node name {facts.node_name} is taken by another machine. Set kubelet_hostname."
            )
        installed = host.record and host.record["kubeadm"]
        needs_kubeadm = operation.target.edits or not (host.in_service and installed)
        kubeadm = self.kubeadm(change.release) if needs_kubeadm else None
        kubeadm = None if kubeadm and kubeadm.digest == installed else kubeadm
        return HostWork(replace(change, node=summary, lacks_kubeadm=bool(kubeadm)), context, node, kubeadm)

    def _outstanding(self, context: HostContext, node: HostPlan, api: Cluster) -> list[str]:
        found = Registration(context, node, self.findings.warnings).outstanding(api)
        is_noted = not context.node or CRI_SOCKET in context.node["metadata"].get("annotations", {})
        return found if is_noted else [*found, "its Node does not name its runtime for kubeadm"]

    def kubeadm(self, release: Version) -> Blob:
        facts = self.change.host.facts
        return find_kubeadm(self.operation.cluster.spec, release, facts.arch if facts else "", self.supplies)

    def foresee_upgrade(self, facts: Facts) -> HostPlan:
        """Notes what would stop the kubelet's upgrade at the end. Returns a plan that only brings the images."""
        cluster, releases, later = self.operation.cluster, self.operation.releases, Findings()
        plan.for_kubelet(
            self._context(replace(facts, api={}), cluster.ca, None, releases[-1]), self.supplies, self.render, later
        )
        self.findings.problems += later.problems
        archives = seeding.Seeding()
        for source in for_arch(
            as_control_plane(self.kubelet, cluster.spec, releases[-1], "", releases).seed_images, facts.arch
        ):
            with self.findings.collected():
                archives.add(source.filled(facts.arch), facts, self.supplies)
        return HostPlan(seeding=archives)


def as_control_plane(
    own: KubeletSpec, spec: ClusterSpec, version: Version, address: str, images: Sequence[Version]
) -> KubeletSpec:
    """The host's kubelet variables, without those that would join it to a cluster from outside.

    `images` are the releases that {version} stands for in the control plane's seed_images.
    """
    control_plane = spec.control_plane
    return replace(
        own,
        state="present",
        version=version,
        api_server=None,
        ca_cert=None,
        bootstrap_token=None,
        client_files=None,
        register_node=True,
        node_ips=own.node_ips if address in own.node_ips else [address, *own.node_ips],
        marks=own.marks.plus(control_plane.marks),
        seed_images=[
            *own.seed_images,
            *dict.fromkeys(each.filled("{arch}", release) for release in images for each in control_plane.seed_images),
        ],
        configs={**own.configs, f"{OPTION}.control_plane.kubelet_config": control_plane.kubelet_config},
    )
