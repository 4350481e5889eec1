"""For `status`: how the parts of a cluster are that are neither a pool nor a job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from .._addon import record as addon_record
from .._addon.objects import Ref
from .._addon.readiness import trouble_of
from .._clients.kubernetes import Cluster, Object, if_permitted, path
from .._cluster import built_record
from .._cluster.owners import is_ready
from .._cluster.store import RECORD_LABEL
from .._host import checks
from .._labels import DNS, KUBE_PROXY, SYSTEM_ADDONS, SYSTEM_NAMESPACE
from .._pod_network.peers import ANNOTATION
from .._pool.model import Node
from .._reports import Part
from .._values import listed

_WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")


def recorded_addons(cluster: Cluster) -> dict[str, dict[str, str]]:
    """Each one's record, by its name."""
    with if_permitted():
        found = cluster.list(path("configmaps", namespace=SYSTEM_NAMESPACE), labels=f"{RECORD_LABEL}=addon").items
        return {each["metadata"]["name"].removeprefix(addon_record.record_name("")): each["data"] for each in found}
    return {}


def of_the_system(cluster: Cluster, nodes: Mapping[str, Node]) -> Iterator[Part]:
    """A cluster may do without DNS or kube-proxy, unless the collection has installed them."""
    addons, away = recorded_addons(cluster), sum(node.cordoned or not node.ready for node in nodes.values())
    yield _dns(cluster, is_expected=DNS in addons)
    yield from _kube_proxy(cluster, away, is_expected=KUBE_PROXY in addons)
    yield _network(cluster, nodes)
    for name, data in sorted(addons.items()):
        if name not in SYSTEM_ADDONS:
            yield _addon(cluster, name, addon_record.decode(name, data).objects, away)


def _dns(cluster: Cluster, *, is_expected: bool) -> Part:
    pods = checks.dns_pods(cluster, checks.MANY_PEERS)
    ready = sum(map(is_ready, pods))
    if not pods:
        return Part("system", "DNS", "it has no pod" if is_expected else "none", not is_expected)
    if (
        is_expected
        and not cluster.list(path("services", namespace="kube-system"), fields="metadata.name=kube-dns").items
    ):
        return Part("system", "DNS", "its Service is missing", is_well=False)
    return Part(
        "system", "DNS", f"{ready} of {len(pods)} pods are ready" if ready else str(trouble_of(pods)), ready > 0
    )


def _lack(workload: Object, away: int) -> str:
    """Each node that is `away` may cost it a pod, and has a row of its own."""
    status = workload["status"]
    wanted = status.get("desiredNumberScheduled", workload["spec"].get("replicas"))
    ready = status.get("numberReady", status.get("readyReplicas", 0))
    return f"{ready} of {wanted} pods are ready" if ready < max(wanted - away, min(wanted, 1)) else ""


def _kube_proxy(cluster: Cluster, away: int, *, is_expected: bool) -> Iterator[Part]:
    with if_permitted():
        found = cluster.list(path("daemonsets", namespace="kube-system"), fields="metadata.name=kube-proxy").items
        state = (_lack(found[0], away) or "ready") if found else "its DaemonSet is missing" if is_expected else "none"
        yield Part("system", "kube-proxy", state, state in ("ready", "none"))


def _network(cluster: Cluster, nodes: Mapping[str, Node]) -> Part:
    built = built_record.find(cluster)
    cut_off = [name for name, node in nodes.items() if "network" in node.complaint.lower()]
    if built and built.has_tunnels:
        cut_off += [name for name, node in nodes.items() if node.ready and ANNOTATION not in node.annotations]
    provider = built.provider if built else "not the collection's"
    return Part("system", "network", f"{listed(cut_off)} is not on it" if cut_off else provider, not cut_off)


def _addon(cluster: Cluster, name: str, objects: Iterable[Ref], away: int) -> Part:
    """Of its objects, only the workloads are asked for."""
    with if_permitted():
        lacks = []
        for ref in sorted(ref for ref in objects if ref.group == "apps" and ref.kind in _WORKLOADS):
            live = cluster.find(path(f"{ref.kind.lower()}s", ref.name, namespace=ref.namespace))
            if lack := "it is missing" if live is None else _lack(live, away):
                lacks.append(f"{ref.kind} {ref.name}: {lack}")
        return Part("add-on", name, listed(lacks, 3) or "ready", not lacks)
    return Part("add-on", name, "unknown: this account may not get its workloads")
