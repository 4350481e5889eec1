"""kube-proxy runs on every node, so it is the last to be upgraded: by then a node with no registry has its image."""

from __future__ import annotations

import re

from ..._addon.readiness import lack_of, trouble_of
from ..._clients.kubernetes import STRATEGIC_PATCH, Cluster, Object, path
from ..._clock import Deadline
from ..._cluster.nodes import list_nodes
from ..._errors import MusterError
from ..._host import discovery
from ..._host.built import PROXY_URL
from ..._labels import PREFIX
from ..._module import Reporter
from ..._values import Version
from ..config.spec import ClusterSpec

NAME = "kube-proxy"
_DAEMON_SET = path("daemonsets", NAME, namespace="kube-system")
_TIMEOUT, _TIMEOUT_PER_NODE = 300, 30


def _container(daemon_set: Object) -> Object:
    containers = daemon_set.get("spec", {}).get("template", {}).get("spec", {}).get("containers", [])
    return next((each for each in containers if each["name"] == NAME), {})


def _release(daemon_set: Object | None, spec: ClusterSpec) -> Version | None:
    """None unless the image is kubeadm's choice."""
    found = re.fullmatch(rf".*/{NAME}:v(\d+\.\d+\.\d+)", _container(daemon_set or {}).get("image", ""))
    return Version.parse(found[1], NAME) if found and "image" not in _container(spec.network.kube_proxy_patch) else None


def _image(daemon_set: Object, release: Version) -> str:
    return f"{_container(daemon_set)['image'].rpartition(':')[0]}:v{release}"


def at_the_running_release(cluster: Cluster, objects: list[Object], spec: ClusterSpec) -> list[Object]:
    for each in objects:
        if (
            each["kind"] == "DaemonSet"
            and _release(each, spec)
            and (running := _release(cluster.find(_DAEMON_SET), spec))
        ):
            _container(each)["image"] = _image(each, running)
    return objects


def follow_the_cluster(cluster: Cluster, spec: ClusterSpec, report: Reporter) -> bool:
    """Only its image changes, so that an adopted cluster's edits stay. Says whether it did."""
    daemon_set = cluster.find(_DAEMON_SET) if spec.network.kube_proxy else None
    running = _release(daemon_set, spec)
    if not (daemon_set and running) or running.order >= (release := discovery.release(cluster)).order:
        return False
    report.progress(f"Upgrading {NAME} from {running} to {release}")
    container = {"name": NAME, "image": _image(daemon_set, release)}
    cluster.patch(_DAEMON_SET, {"spec": {"template": {"spec": {"containers": [container]}}}}, kind=STRATEGIC_PATCH)
    nodes = list_nodes(cluster).values()
    if all(node.ready for node in nodes):
        _await_rollout(cluster, container["image"], _TIMEOUT + _TIMEOUT_PER_NODE * len(nodes))
    else:
        report.warn(f"{NAME}'s rollout is not waited for, because it may wait for a node that is not Ready.")
    return True


def _await_rollout(cluster: Cluster, image: str, timeout: int) -> None:
    if all(lack_of(cluster.get(_DAEMON_SET)) for _ in Deadline(timeout).attempts(longest=0.5)):
        pods = cluster.list(path("pods", namespace="kube-system"), labels=f"k8s-app={NAME}").items
        raise MusterError(
            f"{NAME}'s rollout is stuck: {trouble_of(pods) or 'a new pod is not ready'}. Give every node {image}."
        )


def point_at_the_proxy(cluster: Cluster) -> None:
    """For an adopted cluster, once the host that kube-proxy was told to use has left."""
    where = path("configmaps", NAME, namespace="kube-system")
    text = (cluster.find(where) or {}).get("data", {}).get("kubeconfig.conf", "")
    if text and cluster.find(_DAEMON_SET):
        cluster.patch(where, {"data": {"kubeconfig.conf": re.sub(r"(?<=server: )\S+", PROXY_URL, text)}})
        cluster.patch(
            _DAEMON_SET, {"spec": {"template": {"metadata": {"annotations": {f"{PREFIX}server": PROXY_URL}}}}}
        )
