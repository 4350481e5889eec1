"""What a cluster keeps of its own making: its Nodes' marks, kube-proxy, CoreDNS, and the record that nodes read."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ..._addon.manifest import documents
from ..._addon.spec import AddonSpec
from ..._addon.task import ensure
from ..._clients.kubernetes import ApiError, Cluster, Object, path
from ..._clock import Deadline
from ..._cluster.nodes import in_parallel
from ..._errors import InputError, MusterError
from ..._host import discovery
from ..._host.built import RESTORED, UPGRADING_FROM, record_data
from ..._host.parts import digest_of
from ..._host.registration import Registration
from ..._module import Reporter, Result
from ..._pool.model import Member, PoolRecord
from .. import kubeconfig
from ..config.kubeadm_config import PROXY_ENDPOINT
from ..config.overrides import patched
from ..config.spec import DNS, KUBE_PROXY, OPTION, ClusterSpec
from ..hosts import turns
from ..hosts.work import HostWork
from ..run import ClusterRun
from ..state import Design
from . import kube_proxy, records

#: kubeadm's names for them.
ADDONS = {KUBE_PROXY: "kube-proxy", DNS: "coredns"}
_CRI_SOCKET = "kubeadm.alpha.kubernetes.io/cri-socket"
#: Beside the cluster's record: digests of all that was published, and of the kubelets' part of it.
_PUBLISHED, _KUBELET = "published", "published_kubelet"


def wanted_addons(design: Design) -> list[str]:
    """An adopted cluster has its own, and an upgrade comes to them at its end."""
    if design.adopted or design.stage.kind == "upgrade":
        return []
    return [name for name in ADDONS.values() if design.kubeadm.spec.network.kube_proxy or name != "kube-proxy"]


def _digest(design: Design, lead: HostWork) -> str:
    spec, shared = (
        design.kubeadm.spec,
        {kind: each for kind, each in lead.documents.items() if kind != "InitConfiguration"},
    )
    return digest_of([shared, spec.network.kube_proxy_patch, spec.dns.corefile])


def is_current(cluster: Cluster, design: Design, lead: HostWork, stored: Mapping[str, str]) -> bool:
    workloads = {"kube-proxy": "daemonsets", "coredns": "deployments"}
    wanted = {**record_data(design.built), _PUBLISHED: _digest(design, lead)}
    return (
        wanted.items() <= stored.items()
        and UPGRADING_FROM not in stored
        and all(cluster.find(path(workloads[name], name, namespace="kube-system")) for name in wanted_addons(design))
    )


def _published_kubelet(lead: HostWork, stored: Mapping[str, str]) -> str:
    applied = lead.membership["applied"] if lead.membership else {}
    return stored.get(_KUBELET) or digest_of(applied.get("KubeletConfiguration"))


def changes_kubelet_config(design: Design, lead: HostWork, stored: Mapping[str, str]) -> bool:
    """It is a layer of every worker's config, and each kubeadm fills in other defaults. So only an edit rewrites it."""
    if not stored:
        return not design.adopted and not design.restored
    edited = _published_kubelet(lead, stored) != digest_of(lead.documents["KubeletConfiguration"])
    return edited and design.stage.kind == "settle"


def before_an_upgrade(design: Design, lead: HostWork, stored: Mapping[str, str]) -> dict[str, str]:
    return {UPGRADING_FROM: str(design.kubeadm.release), _KUBELET: _published_kubelet(lead, stored)}


def publish(run: ClusterRun) -> Result:
    """The end of a round's work."""
    design, this_round = run.state.design.read(), run.state.round.read()
    if not design.answers:
        kubeconfig.point_at_members(run, design.addresses, {host: run.seen(host) for host in design.addresses})
    cluster = run.cluster
    is_whole = not turns.were_postponed(run.state, run.waves)
    kubeconfig.see_to(run, design, now=is_whole)
    work, lead = run.work(design), run.state.work[design.roster.lead]
    publishes = this_round.publishes and is_whole and design.stage.kind != "upgrade"
    if publishes and not design.adopted:
        apply_system_addons(cluster, run.declaration.spec, run.state.manifests.read(), run.report)
    elif publishes and lead.documents["ClusterConfiguration"].get("controlPlaneEndpoint") == PROXY_ENDPOINT:
        kube_proxy.point_at_the_proxy(cluster)
    due = [each for each in work if each.node.notes and (each.changes or each.outstanding or publishes)]
    register(cluster, [each for each in due if each.host not in run.declaration.in_maintenance], run.report)
    if design.stage.kind == "rewrite":
        run.report.progress(f"Secrets that are now encrypted: {rewrite_secrets(cluster)}")
        with run.state.progress.edit() as progress:
            progress.rewritten = True
    if design.stage.kind == "build":
        members = [Member(each.host.lower(), each.context.facts.node_name, applied=turns.IN_SERVICE) for each in work]
        records.save_phases(cluster, PoolRecord(run.declaration.spec.control_plane.policy).with_members(members))
    if publishes:
        _save_record(cluster, design, lead, kubelet_config=this_round.publishes_kubelet_config)
    return {"changed": True}


def _save_record(cluster: Cluster, design: Design, lead: HostWork, *, kubelet_config: bool) -> None:
    """Last of all, since it says that the rest is there."""
    own = digest_of(lead.documents["KubeletConfiguration"])
    entries = {
        _PUBLISHED: _digest(design, lead),
        _KUBELET: own if kubelet_config else records.stored_data(cluster).get(_KUBELET, own),
        **({RESTORED: str(design.restored)} if design.restored else {}),
    }
    records.save(cluster, design.built, entries, design.adopted.get("only_way_in", ""))


def rewrite_secrets(cluster: Cluster) -> int:
    """An API server writes back whatever it had to read with another provider than its first."""

    def rewrite(secret: Object) -> None:
        try:
            cluster.replace(
                path("secrets", secret["metadata"]["name"], namespace=secret["metadata"]["namespace"]), secret
            )
        except ApiError as error:
            # Whoever changed it meanwhile has had it encrypted.
            if error.status not in (404, 409):
                raise

    return sum(len(in_parallel(rewrite, page["items"])) for page in cluster.pages(path("secrets"), {"limit": 50}))


def register(cluster: Cluster, members: Iterable[HostWork], report: Reporter) -> None:
    for work in members:
        context, name = work.context, work.context.facts.node_name
        if not any(cluster.find(path("nodes", name)) for _ in Deadline(context.spec.timeout).attempts(longest=0.5)):
            raise MusterError(f"{work.host} has not registered its Node. See journalctl -u kubelet there.")
        cluster.patch(path("nodes", name), {"metadata": {"annotations": {_CRI_SOCKET: context.spec.endpoint}}})
        context = replace(context, cluster=discovery.view(cluster, name))
        Registration(context, work.node, report.warnings).carry_out(cluster)


def _as_declared(objects: list[Object], spec: ClusterSpec) -> list[Object]:
    patches = {("DaemonSet", "kube-proxy"): spec.network.kube_proxy_patch}
    if spec.dns.corefile:
        patches["ConfigMap", "coredns"] = {"data": {"Corefile": spec.dns.corefile}}
    return [patched(each, patches.get((each["kind"], each["metadata"]["name"]), {})) for each in objects]


def apply_system_addons(cluster: Cluster, spec: ClusterSpec, manifests: Mapping[str, str], report: Reporter) -> None:
    """Changed before they are sent, so that no pod ever starts from kubeadm's own form."""
    for addon, name in ADDONS.items():
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            source = {"state": "absent"}
            if name in manifests:
                objects = _as_declared(documents.parse(manifests[name].encode(), OPTION, f"kubeadm's {name}"), spec)
                objects = kube_proxy.at_the_running_release(cluster, objects, spec)
                json.dump({"apiVersion": "v1", "kind": "List", "items": objects}, file)
                file.flush()
                source = {"manifest": file.name}
            entry = {"name": addon, "namespace": "kube-system", "wait": False, **source}
            try:
                ensure(cluster, AddonSpec.parse(entry), False, report)
            except MusterError as error:
                if addon == KUBE_PROXY and str(error).startswith("manifest: "):
                    raise InputError(f"{OPTION}.network.kube_proxy", str(error).removeprefix("manifest: ")) from None
                raise
