"""Changes what the cluster shares, verifies that, and can put it back."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Mapping

from ..._addon.manifest import documents
from ..._addon.objects import dig
from ..._addon.readiness import lack_of, pod_selector, trouble_of
from ..._addon.spec import AddonSpec
from ..._addon.task import ensure
from ..._clients.kubernetes import Cluster, Object, path
from ..._clock import Deadline
from ..._errors import InputError, MusterError
from ..._module import Reporter
from ..config.overrides import patched
from ..config.spec import DNS, KUBE_PROXY, OPTION, ClusterSpec
from . import kube_proxy, records

#: By kubeadm's names for the add-ons.
WORKLOADS = {"kube-proxy": "daemonsets", "coredns": "deployments"}
_ADDONS = {"kube-proxy": KUBE_PROXY, "coredns": DNS}
_OBJECTS = [
    *(path("configmaps", name, namespace="kube-system") for name in ("kubeadm-config", "kubelet-config", *WORKLOADS)),
    *(path(kind, name, namespace="kube-system") for name, kind in WORKLOADS.items()),
]
#: The ConfigMap that holds those as they were, from before a change until it is confirmed or undone.
_LAST_GOOD = "last-good"


def last_good(cluster: Cluster) -> dict[str, Object]:
    """By path."""
    stored = cluster.find(records.path_of(_LAST_GOOD))
    return dict(json.loads(stored["data"]["objects"])) if stored else {}


def keep_last_good(cluster: Cluster) -> None:
    """What a killed run has kept is older, and stays."""
    if not last_good(cluster):
        objects = {where: found for where in _OBJECTS if (found := cluster.find(where))}
        records.put(cluster, _LAST_GOOD, {"data": {"format": "1", "objects": json.dumps(objects)}})


def drop_last_good(cluster: Cluster) -> None:
    cluster.delete(records.path_of(_LAST_GOOD))


def verify(cluster: Cluster, timeout: int) -> None:
    """A workload that was ready, and has changed, must be ready again. Each of its pods gets the whole timeout."""
    for where, before in last_good(cluster).items():
        deadline, updated = Deadline(timeout), None
        while "spec" in before and not lack_of(before) and (live := cluster.find(where)):
            if live["metadata"]["generation"] == before["metadata"]["generation"] or not (lack := lack_of(live)):
                break
            if updated != (
                updated := dig(live, "status", "updatedNumberScheduled") or dig(live, "status", "updatedReplicas")
            ):
                deadline = Deadline(timeout)
            if deadline.passed:
                pods = cluster.list(path("pods", namespace="kube-system"), labels=pod_selector(live)).items
                raise MusterError(
                    f"after {timeout}s {live['metadata']['name']} is not ready: {trouble_of(pods) or lack.reason}"
                )
            time.sleep(0.5)


def revert(cluster: Cluster) -> None:
    for where, before in last_good(cluster).items():
        metadata = {key: value for key, value in before["metadata"].items() if key not in ("resourceVersion", "uid")}
        # The first write makes us the owner of each field that it changes. The second gives those back.
        for _ in range(2 if cluster.find(where) else 0):
            cluster.replace(where, {**before, "metadata": metadata})
    drop_last_good(cluster)


def _as_declared(objects: list[Object], spec: ClusterSpec) -> list[Object]:
    patches = {("DaemonSet", "kube-proxy"): spec.network.kube_proxy_patch}
    if spec.dns.corefile:
        patches["ConfigMap", "coredns"] = {"data": {"Corefile": spec.dns.corefile}}
    return [patched(each, patches.get((each["kind"], each["metadata"]["name"]), {})) for each in objects]


def apply_system_addons(cluster: Cluster, spec: ClusterSpec, manifests: Mapping[str, str], report: Reporter) -> None:
    """Changed before they are sent, so that no pod ever starts from kubeadm's own form."""
    for name, addon in _ADDONS.items():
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
