"""What a cluster keeps of its own making: its Nodes' marks, kube-proxy, CoreDNS, and the record that nodes read."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace

from .._addon import documents
from .._addon.spec import AddonSpec
from .._addon.task import ensure
from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clients.system_namespace import create_in_system_namespace
from .._clock import Deadline
from .._errors import InputError, MusterError
from .._host import discovery
from .._host.built import RECORD, record_data
from .._host.parts import digest_of
from .._host.registration import Registration
from .._labels import SYSTEM_NAMESPACE
from .._module import Reporter
from .overrides import merged
from .spec import DNS, KUBE_PROXY, OPTION, ClusterSpec
from .state import Design
from .work import HostWork

#: kubeadm's names for them.
ADDONS = {KUBE_PROXY: "kube-proxy", DNS: "coredns"}
_RECORD = path("configmaps", RECORD, namespace=SYSTEM_NAMESPACE)
_CRI_SOCKET = "kubeadm.alpha.kubernetes.io/cri-socket"


def wanted_addons(spec: ClusterSpec) -> list[str]:
    return [name for name in ADDONS.values() if spec.network.kube_proxy or name != "kube-proxy"]


def _data(design: Design) -> dict[str, str]:
    spec = design.kubeadm.spec
    published = digest_of([design.kubeadm.shared, spec.network.kube_proxy_patch, spec.dns.corefile])
    return {**record_data(design.built), "published": published}


def is_current(cluster: Cluster, design: Design) -> bool:
    workloads = {"kube-proxy": "daemonsets", "coredns": "deployments"}
    return (cluster.find(_RECORD) or {}).get("data") == _data(design) and all(
        cluster.find(path(workloads[name], name, namespace="kube-system"))
        for name in wanted_addons(design.kubeadm.spec)
    )


def register(cluster: Cluster, members: Iterable[HostWork], report: Reporter) -> None:
    for work in members:
        context, name = work.context, work.context.facts.node_name
        if not any(cluster.find(path("nodes", name)) for _ in Deadline(context.spec.timeout).attempts(longest=0.5)):
            raise MusterError(f"{work.host} has not registered its Node. See journalctl -u kubelet there.")
        cluster.patch(path("nodes", name), {"metadata": {"annotations": {_CRI_SOCKET: context.spec.endpoint}}})
        context = replace(context, cluster=discovery.view(cluster, name))
        Registration(context, work.node, report.warnings).carry_out(cluster)


def patched(objects: list[Object], spec: ClusterSpec) -> list[Object]:
    patches = {("DaemonSet", "kube-proxy"): spec.network.kube_proxy_patch}
    if spec.dns.corefile:
        patches["ConfigMap", "coredns"] = {"data": {"Corefile": spec.dns.corefile}}
    return [merged(each, patches.get((each["kind"], each["metadata"]["name"]), {})) for each in objects]


def apply_system_addons(cluster: Cluster, spec: ClusterSpec, manifests: Mapping[str, str], report: Reporter) -> None:
    """Changed before they are sent, so that no pod ever starts from kubeadm's own form."""
    for addon, name in ADDONS.items():
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            source = {"state": "absent"}
            if name in manifests:
                objects = patched(documents.parse(manifests[name].encode(), OPTION, f"kubeadm's {name}"), spec)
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


def save_record(cluster: Cluster, design: Design) -> None:
    """Last of all, since it says that the rest is there."""
    body = {"metadata": {"name": RECORD}, "data": _data(design)}
    try:
        create_in_system_namespace(cluster, "configmaps", body)
    except ApiError as error:
        if error.status != 409:
            raise
        cluster.replace(_RECORD, body)
