"""Brings a change to the pods of kube-proxy or CoreDNS. Neither restarts by itself when its configuration changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ..._addon.objects import dig
from ..._addon.readiness import lack_of, pod_selector, trouble_of
from ..._clients.kubernetes import Cluster, Object, path
from ..._clock import Deadline
from ..._cluster.owners import is_ready
from ..._errors import MusterError
from ..._host.parts import digest_of
from ..._labels import PREFIX
from ..._pool.model import Node

#: How long a new pod may be missing, crash, or fail to pull its image.
_STUCK_TIMEOUT = 30
_REVISION = "controller-revision-hash"


@dataclass(frozen=True)
class Canary:
    """The node that gets a change first."""

    #: Empty while no node is Ready, since the change may be what the pod network needs.
    node: str
    #: Runs the checks there, with these fields of their request replaced, and fails unless they pass.
    check: Callable[..., object]
    #: For each pod. At the end of an upgrade the other nodes may still lack the new images, and are not waited for.
    timeout: int
    awaits_the_rest: bool


def system(resource: str, name: str | None = None, sub: str | None = None) -> str:
    return path(resource, name, namespace="kube-system", sub=sub)


def of_kind(objects: list[Object], kind: str) -> Object:
    return next(each for each in objects if each["kind"] == kind)


def pods_of(cluster: Cluster, workload: Object) -> list[Object]:
    """CoreDNS's Deployment and DaemonSet share a label."""
    pods, is_a_daemon = (
        cluster.list(system("pods"), labels=pod_selector(workload)).items,
        workload["kind"] == "DaemonSet",
    )
    return [pod for pod in pods if (_REVISION in pod["metadata"]["labels"]) == is_a_daemon]


def nodes_with_a_ready_pod(cluster: Cluster, name: str) -> set[str]:
    found = cluster.find(system("daemonsets", name))
    return {pod["spec"]["nodeName"] for pod in (pods_of(cluster, found) if found else ()) if is_ready(pod)}


def outdate(cluster: Cluster, where: str, config: object) -> None:
    """As `kubectl rollout restart` does, but only once for one configuration."""
    annotations = {f"{PREFIX}config": digest_of(config)[:16]}
    cluster.patch(where, {"spec": {"template": {"metadata": {"annotations": annotations}}}})


def roll(cluster: Cluster, name: str, nodes: Collection[str], timeout: int) -> None:
    """Gives these nodes an up-to-date pod of the DaemonSet, a tenth at a time.

    Left to itself, a rollout stops for good at a node that is down.
    """
    if not nodes:
        return
    daemon_set, revision = _with_its_revision(cluster, name, timeout)
    current = {
        pod["spec"].get("nodeName") for pod in pods_of(cluster, daemon_set) if _is_of(pod, revision) and is_ready(pod)
    }
    due, size = sorted(set(nodes) - current), max(1, len(nodes) // 10)
    for start in range(0, len(due), size):
        _replace(cluster, daemon_set, revision, set(due[start : start + size]), timeout)


def _is_of(pod: Object, revision: str) -> bool:
    return bool(pod["metadata"]["labels"][_REVISION] == revision)


def _with_its_revision(cluster: Cluster, name: str, timeout: int) -> tuple[Object, str]:
    for _attempt in Deadline(timeout).attempts(longest=0.5):
        found = cluster.get(system("daemonsets", name))
        if found["status"].get("observedGeneration") == found["metadata"]["generation"]:
            listed = cluster.list(system("controllerrevisions"), labels=pod_selector(found)).items
            return found, max(listed, key=lambda each: each["revision"])["metadata"]["labels"][_REVISION]
    raise MusterError(f"after {timeout}s the controller manager has not seen the change to {name}")


def _replace(cluster: Cluster, daemon_set: Object, revision: str, nodes: set[str], timeout: int) -> None:
    new, stuck = list[Object](), Deadline(_STUCK_TIMEOUT)
    surges = dig(daemon_set, "spec", "updateStrategy", "rollingUpdate", "maxSurge")
    for _attempt in Deadline(timeout).attempts(longest=0.5):
        pods = [pod for pod in pods_of(cluster, daemon_set) if pod["spec"].get("nodeName") in nodes]
        for pod in (pod for pod in pods if not (_is_of(pod, revision) or pod["metadata"].get("deletionTimestamp"))):
            if not surges:
                cluster.delete(system("pods", pod["metadata"]["name"]))
        new = [pod for pod in pods if _is_of(pod, revision)]
        if not (nodes := nodes - {pod["spec"]["nodeName"] for pod in new if is_ready(pod)}):
            return
        stuck = stuck if not pods or any(map(is_failing, new)) else Deadline(_STUCK_TIMEOUT)
        if stuck.passed:
            break
    name = daemon_set["metadata"]["name"]
    raise MusterError(f"{name} is not ready on {min(nodes)}: {trouble_of(new) or 'it has no new pod there'}")


def restart_count(pod: Object) -> int:
    return sum(each["restartCount"] for each in pod["status"].get("containerStatuses", ()))


def is_failing(pod: Object) -> bool:
    containers = pod["status"].get("containerStatuses", ())
    waits = (dig(each, "state", "waiting", "reason") for each in containers)
    return restart_count(pod) > 0 or bool(set(waits) - {None, "ContainerCreating"})


def await_deployment(cluster: Cluster, name: str, timeout: int) -> None:
    for _attempt in Deadline(timeout).attempts(longest=0.5):
        if not (lack := lack_of(found := cluster.get(system("deployments", name)))):
            return
        cause = lack.reason
    raise MusterError(f"after {timeout}s {name} is not ready: {trouble_of(pods_of(cluster, found)) or cause}")


def is_pulling(cluster: Cluster, nodes: Mapping[str, Node]) -> bool:
    """Whether a Ready node is at its first pull of the image of CoreDNS or kube-proxy."""
    pending = {"labels": "k8s-app in (kube-dns,kube-proxy)", "fields": "status.phase=Pending"}
    for pod in cluster.list(system("pods"), **pending).items:
        if getattr(nodes.get(pod["spec"].get("nodeName")), "ready", False):
            events = cluster.list(system("events"), fields=f"involvedObject.uid={pod['metadata']['uid']}").items
            if {event.get("reason") for event in events} & {"Pulling", "Pulled", "Failed"} == {"Pulling"}:
                return True
    return False
