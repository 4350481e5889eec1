"""kube-proxy: a canary for each change, and its upgrade. That is last, when a node with no registry has the image."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..._addon.objects import dig
from ..._addon.readiness import trouble_of
from ..._agent import layout
from ..._agent.control_plane.context import API_SERVER
from ..._clients.kubernetes import STRATEGIC_PATCH, Cluster, Object
from ..._clock import Deadline
from ..._cluster.built import PROXY_URL
from ..._cluster.nodes import find_nodes
from ..._cluster.owners import is_ready
from ..._errors import MusterError
from ..._host import discovery
from ..._labels import PREFIX
from ..._module import Reporter
from ..._pool.model import Node
from ..._values import Version, listed
from ..config.overrides import patched
from ..config.spec import OPTION, ClusterSpec
from . import rollouts
from .rollouts import Canary, of_kind, system

NAME = "kube-proxy"
_CONFIG, _DAEMON_SET = system("configmaps", NAME), system("daemonsets", NAME)
_TRIAL = f"{layout.TEST_PODS}-{NAME}"
_TIMEOUT = 300
#: Under this, no pod restarts until it is deleted.
_HELD = {"spec": {"updateStrategy": {"type": "OnDelete"}}}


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
    container, working = (
        {"name": NAME, "image": _image(daemon_set, release)},
        rollouts.nodes_with_a_ready_pod(cluster, NAME),
    )
    cluster.patch(_DAEMON_SET, {"spec": {"template": {"spec": {"containers": [container]}}}}, kind=STRATEGIC_PATCH)
    try:
        rollouts.roll(cluster, NAME, working, _TIMEOUT)
    except MusterError as error:
        raise MusterError(f"{NAME}'s rollout is stuck: {error}. Give every node {container['image']}.") from None
    return True


def update(cluster: Cluster, objects: list[Object], apply: Callable[[list[Object]], None], canary: Canary) -> None:
    """The canary's pod restarts first, and must write the rules of a new Service, since the old ones outlast it."""
    before, config = cluster.find(_CONFIG), of_kind(objects, "ConfigMap")["data"]
    if not (template := dig(cluster.find(_DAEMON_SET), "spec", "template")):
        apply(objects)
        return
    working = rollouts.nodes_with_a_ready_pod(cluster, NAME)
    apply([patched(each, _HELD) if each["kind"] == "DaemonSet" else each for each in objects])
    if not config.items() <= (before or {}).get("data", {}).items():
        rollouts.outdate(cluster, _DAEMON_SET, config)
    if canary.node and cluster.get(_DAEMON_SET)["spec"]["template"] != template:
        try:
            rollouts.roll(cluster, NAME, [canary.node], canary.timeout)
            canary.check(new_service=_create_trial(cluster))
            rollouts.roll(cluster, NAME, working, canary.timeout)
        except MusterError as error:
            raise MusterError(f"{error}. Suspect {OPTION}.network.kube_proxy, or KubeProxyConfiguration") from None
        finally:
            remove_trial(cluster)
    apply(objects)


def try_without(cluster: Cluster, canary: Canary) -> None:
    """Before kube-proxy is removed, something else must implement Services on the canary."""
    if not (canary.node and cluster.find(_DAEMON_SET)):
        return
    others = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [canary.node]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [others]}}}
    cluster.patch(_DAEMON_SET, patched(_HELD, {"spec": {"template": {"spec": {"affinity": affinity}}}}))
    for _attempt in Deadline(canary.timeout).attempts(longest=0.5):
        if not cluster.list(system("pods"), labels=f"k8s-app={NAME}", fields=f"spec.nodeName={canary.node}").items:
            break
    try:
        canary.check(new_service=_create_trial(cluster))
    except MusterError as error:
        raise MusterError(f"{error}. Set {OPTION}.network.kube_proxy to false only once its replacement runs") from None
    finally:
        remove_trial(cluster)


def _create_trial(cluster: Cluster) -> str:
    """Returns its address. It leads to the API servers, which need no pod network."""
    spec = {"selector": {"component": API_SERVER}, "ports": [{"port": 443, "targetPort": layout.API_PORT}]}
    return str(cluster.create(system("services"), {"metadata": {"name": _TRIAL}, "spec": spec})["spec"]["clusterIP"])


def remove_trial(cluster: Cluster) -> None:
    cluster.delete(system("services", _TRIAL))


def await_pods(cluster: Cluster, timeout: int) -> None:
    """On the nodes that are Ready."""
    failing, nodes = list[Object](), dict[str, Node]()
    deadline = Deadline(timeout, lambda: rollouts.is_pulling(cluster, nodes))
    for _attempt in deadline.attempts(longest=0.5):
        if not ((daemon_set := cluster.find(_DAEMON_SET)) and daemon_set["status"].get("numberUnavailable")):
            return
        unready = [
            pod for pod in rollouts.pods_of(cluster, daemon_set) if "nodeName" in pod["spec"] and not is_ready(pod)
        ]
        nodes = find_nodes(cluster, {pod["spec"]["nodeName"] for pod in unready})
        if not (failing := [pod for pod in unready if getattr(nodes.get(pod["spec"]["nodeName"]), "ready", False)]):
            return
    raise MusterError(
        f"{NAME} is not ready on {listed(pod['spec']['nodeName'] for pod in failing)}: {trouble_of(failing)}. See its "
        f"log, and check {OPTION}.network.kube_proxy and KubeProxyConfiguration."
    )


def point_at_the_proxy(cluster: Cluster) -> None:
    """For an adopted cluster, once the host that kube-proxy was told to use has left."""
    text = (cluster.find(_CONFIG) or {}).get("data", {}).get("kubeconfig.conf", "")
    if text and cluster.find(_DAEMON_SET):
        cluster.patch(_CONFIG, {"data": {"kubeconfig.conf": re.sub(r"(?<=server: )\S+", PROXY_URL, text)}})
        cluster.patch(
            _DAEMON_SET, {"spec": {"template": {"metadata": {"annotations": {f"{PREFIX}server": PROXY_URL}}}}}
        )
