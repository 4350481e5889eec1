"""Changes what the cluster shares, and can put it back."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Collection, Mapping
from functools import partial

from ..._addon.api import Api
from ..._addon.manifest import documents
from ..._addon.spec import AddonSpec
from ..._addon.task import ensure
from ..._clients.kubernetes import Cluster, Object
from ..._errors import InputError, MusterError
from ..._formats import Formats
from ..._labels import DNS, KUBE_PROXY, SYSTEM_NAMESPACE
from ..._module import Reporter
from ..._values import Version
from ..config.overrides import patched
from ..config.spec import OPTION, ClusterSpec
from ..planning.dns import LOCAL
from . import coredns, kube_proxy, records, rollouts
from .rollouts import Canary, system

#: By kubeadm's names for its add-ons, and ours for CoreDNS's DaemonSet. Each is there only if all of these are.
_PARTS = {
    kube_proxy.NAME: (system("configmaps", kube_proxy.NAME), system("daemonsets", kube_proxy.NAME)),
    coredns.NAME: (
        system("configmaps", coredns.NAME),
        system("deployments", coredns.NAME),
        coredns.SERVICE,
    ),
    LOCAL: (system("daemonsets", LOCAL),),
}
_OBJECTS = [
    *(system("configmaps", name) for name in ("kubeadm-config", "kubelet-config")),
    *(where for parts in _PARTS.values() for where in parts),
]
#: The ConfigMap that holds those as they were, from before a change until it is confirmed or undone.
_LAST_GOOD = "last-good"
_FORMATS = Formats({})


def present_addons(cluster: Cluster) -> list[str]:
    found = [name for name, parts in _PARTS.items() if all(map(cluster.find, parts))]
    return [name for name in found if name != LOCAL or coredns.keeps_lookups_local(cluster)]


def corefile(cluster: Cluster) -> str:
    return str((cluster.find(system("configmaps", coredns.NAME)) or {}).get("data", {}).get("Corefile", ""))


def last_good(cluster: Cluster) -> dict[str, Object]:
    """By path."""
    if not (stored := cluster.find(records.path_of(_LAST_GOOD))):
        return {}
    _FORMATS.refuse_newer(f"The ConfigMap {SYSTEM_NAMESPACE}/{_LAST_GOOD}", int(stored["data"]["format"]))
    return dict(json.loads(stored["data"]["objects"]))


def keep_last_good(cluster: Cluster) -> None:
    objects = {where: found for where in _OBJECTS if (found := cluster.find(where))}
    records.put(cluster, _LAST_GOOD, {"data": {"format": str(_FORMATS.newest), "objects": json.dumps(objects)}})


def drop_last_good(cluster: Cluster) -> None:
    cluster.delete(records.path_of(_LAST_GOOD))


def revert(cluster: Cluster, canary: Canary) -> None:
    """Undoes the change that is not confirmed, if there is one."""
    if not (objects := last_good(cluster)):
        return
    coredns.remove_trial(cluster)
    kube_proxy.remove_trial(cluster)
    api = Api(cluster)
    for before in objects.values():
        api.put_back(before)
    drop_last_good(cluster)
    for before in (each for each in objects.values() if each["kind"] == "DaemonSet"):
        name, was_whole = before["metadata"]["name"], not before["status"].get("numberUnavailable")
        nodes = rollouts.nodes_with_a_ready_pod(cluster, name) | ({canary.node} if was_whole and canary.node else set())
        rollouts.roll(cluster, name, nodes, canary.timeout)


def _as_declared(manifest: str, spec: ClusterSpec) -> list[Object]:
    patches = {("DaemonSet", kube_proxy.NAME): spec.network.kube_proxy_patch}
    if spec.dns.corefile:
        patches["ConfigMap", coredns.NAME] = {"data": {"Corefile": spec.dns.corefile}}
    objects = documents.parse(manifest.encode(), OPTION, "kubeadm's add-on")
    return [patched(each, patches.get((each["kind"], each["metadata"]["name"]), {})) for each in objects]


def apply_system_addons(
    cluster: Cluster,
    spec: ClusterSpec,
    release: Version,
    wanted: Collection[str],
    manifests: Mapping[str, str],
    canary: Canary,
    report: Reporter,
) -> None:
    """Changed before they are sent, so that no pod ever starts from kubeadm's own form."""
    if kube_proxy.NAME in wanted:
        objects = kube_proxy.at_the_running_release(cluster, _as_declared(manifests[kube_proxy.NAME], spec), spec)
        kube_proxy.update(cluster, objects, partial(_apply, cluster, KUBE_PROXY, report), canary)
    else:
        kube_proxy.try_without(cluster, canary)
        _apply(cluster, KUBE_PROXY, report, [])
    objects = _as_declared(manifests[coredns.NAME], spec)
    objects = coredns.on_every_node(objects, release) if LOCAL in wanted else objects
    coredns.update(cluster, objects, partial(_apply, cluster, DNS, report), canary)


def _apply(cluster: Cluster, addon: str, report: Reporter, objects: list[Object]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"apiVersion": "v1", "kind": "List", "items": objects}, file)
        file.flush()
        source = {"manifest": file.name} if objects else {"state": "absent"}
        try:
            ensure(
                cluster,
                AddonSpec.parse(
                    {"name": addon, "namespace": "kube-system", "wait": False, "on_failure": "hold", **source}
                ),
                False,
                report,
            )
        except MusterError as error:
            if addon == KUBE_PROXY and str(error).startswith("manifest: "):
                raise InputError(f"{OPTION}.network.kube_proxy", str(error).removeprefix("manifest: ")) from None
            raise
