"""Whether what the cluster shares is up to date: kubeadm's stored configuration, kube-proxy, CoreDNS and the record."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..._cluster.built import RESTORED, UPGRADING_FROM, record_data
from ..._host.parts import digest_of
from ..._values import listed
from ..config.overrides import Document, differences
from ..operations.base import Changes, Operation, Steps
from . import dns
from .control_plane import ControlPlane
from .steps import Share
from .turns import with_no_node

#: Beside the cluster's record: digests of all that was shared, and of the kubelets' part of it.
_SHARED, _KUBELET = "published", "published_kubelet"


class _Edit(NamedTuple):
    reason: str
    restarts: tuple[str, ...] = ()
    #: For a diff that no host's has.
    subject: str = ""
    before: str = ""
    after: str = ""

    @property
    def diff(self) -> dict[str, str]:
        return {"before_header": self.subject, "after_header": self.subject, "before": self.before, "after": self.after}


def wanted_addons(cluster: ControlPlane) -> list[str]:
    """An adopted cluster has its own."""
    has_kube_proxy = cluster.spec.network.kube_proxy
    wanted = {"kube-proxy": has_kube_proxy, "coredns": True, dns.LOCAL: has_kube_proxy}
    return [name for name, is_wanted in wanted.items() if is_wanted and not cluster.adopted]


def entries_for(cluster: ControlPlane, documents: Mapping[str, Document]) -> dict[str, str]:
    return {**record_data(cluster.built), _SHARED: _digest(cluster, documents, cluster.spec.dns.corefile)}


def _digest(cluster: ControlPlane, documents: Mapping[str, Document], corefile: str | None) -> str:
    shared = {kind: each for kind, each in documents.items() if kind != "InitConfiguration"}
    return digest_of([shared, cluster.spec.network.kube_proxy_patch, corefile])


def _edits(cluster: ControlPlane, documents: Mapping[str, Document]) -> Iterator[_Edit]:
    """What differs in a cluster that has been shared before. The lead still has the documents that were."""
    api, before, corefile = cluster.api, cluster.lead.applied, cluster.spec.dns.corefile
    for name in (name for name in wanted_addons(cluster) if name not in api.addons):
        yield _Edit(f"{name} is missing", (), name, "", "(as kubeadm makes it)\n")
    for kind in (kind for kind in documents if kind != "InitConfiguration"):
        if paths := list(differences(before.get(kind), documents[kind])):
            yield _Edit(f"{kind}: {listed(paths, 4)} changed", ("kube-proxy",) * (kind == "KubeProxyConfiguration"))
    known = {
        _digest(cluster, each, text): text for each in (before, documents) for text in (api.corefile or None, None)
    }
    is_known = (stored := api.entries.get(_SHARED, "")) in known
    if corefile != api.corefile and (corefile or (is_known and known[stored])):
        yield _Edit("the Corefile changed", ("coredns",), "Corefile", api.corefile, corefile or "(kubeadm's)\n")
    elif not is_known and before == documents and stored != _digest(cluster, documents, corefile):
        patch = json.dumps(cluster.spec.network.kube_proxy_patch, indent=1) + "\n"
        yield _Edit("network.kube_proxy changed", ("kube-proxy",), "kube-proxy's patch", "(the last one)\n", patch)
    if api.built and api.built != cluster.built:
        yield _Edit("what the nodes are told of the cluster changed")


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
    found = list(_edits(cluster, documents)) if stored else []
    named = ["; ".join(each.reason for each in found)] if found else []
    yield replace(
        step,
        lines=named or [", and apply ".join(filter(None, [*step.lines, listed(addons)]))],
        restarts=[name for each in found for name in each.restarts],
        diffs=[each.diff for each in found if each.subject],
        addons=addons,
        kubelet_config=rewrites,
        upgrades_dns=bool(cluster.adopted) and has_dns and edits and is_upgrading,
        entries=entries,
    )
