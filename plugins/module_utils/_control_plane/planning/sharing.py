"""Whether what the cluster shares is up to date: kubeadm's stored configuration, kube-proxy, CoreDNS and the record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..._cluster.built import RESTORED, UPGRADING_FROM, record_data
from ..._host.parts import digest_of
from ..._values import listed
from ..config.overrides import Document
from ..operations.base import Changes, Operation, Steps
from . import dns
from .control_plane import ControlPlane
from .steps import Share
from .turns import with_no_node

#: Beside the cluster's record: digests of all that was shared, and of the kubelets' part of it.
_SHARED, _KUBELET = "published", "published_kubelet"


def wanted_addons(cluster: ControlPlane) -> list[str]:
    """An adopted cluster has its own."""
    has_kube_proxy = cluster.spec.network.kube_proxy
    wanted = {"kube-proxy": has_kube_proxy, "coredns": True, dns.LOCAL: has_kube_proxy}
    return [name for name, is_wanted in wanted.items() if is_wanted and not cluster.adopted]


def entries_for(cluster: ControlPlane, documents: Mapping[str, Document]) -> dict[str, str]:
    shared = {kind: each for kind, each in documents.items() if kind != "InitConfiguration"}
    digest = digest_of([shared, cluster.spec.network.kube_proxy_patch, cluster.spec.dns.corefile])
    return {**record_data(cluster.built), _SHARED: digest}


def _shared_kubelet_config(cluster: ControlPlane) -> str:
    return cluster.api.entries.get(_KUBELET) or digest_of(cluster.lead.applied.get("KubeletConfiguration"))


def before_an_upgrade(cluster: ControlPlane) -> dict[str, str]:
    return {UPGRADING_FROM: str(cluster.release), _KUBELET: _shared_kubelet_config(cluster)}


def configuration_only(cluster: ControlPlane) -> Share:
    lead, line = cluster.roster.lead, "store kubeadm's configuration"
    # At the end of an upgrade, a node with no registry lacks the new images until its pool has followed.
    verifies = cluster.has_api and not cluster.releases and UPGRADING_FROM not in cluster.api.entries
    # A pod network that is an add-on may be still to come.
    verifies &= any(node.ready for node in cluster.nodes.values())
    return Share([lead], [line], with_no_node(lead, "what the cluster shares", line, verifies=verifies))


def sharing(operation: Operation, changes: Changes) -> Steps:
    cluster, stored = operation.cluster, operation.cluster.api.entries
    documents, addons = changes[cluster.roster.lead].documents, wanted_addons(cluster)
    entries, is_upgrading = entries_for(cluster, documents), UPGRADING_FROM in stored
    is_stored = entries.items() <= stored.items() and set(addons) <= set(cluster.api.addons)
    if is_stored and not (is_upgrading or cluster.api.unconfirmed):
        return
    # It is a layer of every worker's config, and each kubeadm fills in other defaults. So only an edit rewrites it.
    kubelet, edits = digest_of(documents["KubeletConfiguration"]), operation.target.edits
    rewrites = (
        edits and kubelet != _shared_kubelet_config(cluster) if stored else not (cluster.adopted or cluster.restored)
    )
    entries[_KUBELET] = kubelet if rewrites else stored.get(_KUBELET, kubelet)
    entries.update({RESTORED: str(cluster.restored)} if cluster.restored else {})
    has_dns, step = not documents["ClusterConfiguration"].get("dns", {}).get("disabled"), configuration_only(cluster)
    yield replace(
        step,
        lines=[", and apply ".join(filter(None, [*step.lines, listed(addons)]))],
        addons=addons,
        kubelet_config=rewrites,
        upgrades_dns=bool(cluster.adopted) and has_dns and edits and is_upgrading,
        entries=entries,
    )
