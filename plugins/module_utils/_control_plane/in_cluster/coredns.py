"""CoreDNS: a pod of it on every node, a trial of each change, and the wait for it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Collection, Iterator, Mapping

from ..._addon.readiness import lack_of, trouble_of
from ..._agent.checks.health import telling_lines
from ..._agent.layout import TEST_LABEL, TEST_PODS
from ..._clients.kubernetes import Cluster, Object
from ..._clock import Deadline
from ..._cluster.drain import evict
from ..._cluster.nodes import list_nodes
from ..._cluster.owners import is_ready
from ..._errors import MusterError
from ..._host import checks
from ..._labels import PREFIX
from ..._module import Reporter
from ..._pool.eviction import TERMINATING
from ..._pool.model import Node
from ..._pool.pods import Pod
from ..._values import Version
from ..config.overrides import patched
from ..config.spec import OPTION
from ..planning import dns
from ..planning.dns import LOCAL
from . import rollouts
from .rollouts import Canary, of_kind, system

NAME = "coredns"
_CONFIG, _DEPLOYMENT = system("configmaps", NAME), system("deployments", NAME)
SERVICE = system("services", "kube-dns")
_PREFER_OWN_NODE, _ONLY_OWN_NODE = {"trafficDistribution": "PreferSameNode"}, {"internalTrafficPolicy": "Local"}
_TRIAL = f"{TEST_PODS}-dns"
#: The first may have an image to pull.
READY_TIMEOUT, _TRIAL_TIMEOUT = 300, 30


def on_every_node(objects: list[Object], release: Version) -> list[Object]:
    """Adds a DaemonSet like kubeadm's Deployment, and has the Service prefer the client's own node.

    Kubernetes sends lookups to a dead node until it is NotReady, most of a minute later. This way none goes there.
    """
    deployment, labels = of_kind(objects, "Deployment"), {"k8s-app": "kube-dns", f"{PREFIX}dns": "local"}
    # A node's join waits for this pod, and the default is to ask every 10 s.
    container = {"name": NAME, "readinessProbe": {"periodSeconds": 2}, "resources": {"requests": {"cpu": "25m"}}}
    pod = {"affinity": None, "tolerations": [{"operator": "Exists"}], "containers": [container]}
    template = patched(deployment["spec"]["template"], {"metadata": {"labels": labels}, "spec": pod})
    daemon_set = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": LOCAL, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }
    if release.series >= (1, 34):
        return [*_with_service(objects, _PREFER_OWN_NODE), daemon_set]
    # No other node stands in here, so a pod stays until its successor is ready.
    surge = {"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}}}
    return [*_with_service(objects, _ONLY_OWN_NODE), patched(daemon_set, surge)]


def _with_service(objects: list[Object], spec: Object) -> list[Object]:
    return [patched(each, {"spec": spec}) if each["kind"] == "Service" else each for each in objects]


def _has(service: Object | None, spec: Object) -> bool:
    return bool(service and spec.items() <= service["spec"].items())


def keeps_lookups_local(cluster: Cluster) -> bool:
    service = cluster.find(SERVICE)
    return _has(service, _PREFER_OWN_NODE) or _has(service, _ONLY_OWN_NODE)


def update(cluster: Cluster, objects: list[Object], apply: Callable[[list[Object]], None], canary: Canary) -> None:
    before, config = cluster.find(_DEPLOYMENT), of_kind(objects, "ConfigMap")["data"]
    if not before:
        apply(objects)
        return
    is_edited = not config.items() <= (cluster.find(_CONFIG) or {}).get("data", {}).items()
    wanted, running = (each["spec"]["template"]["spec"] for each in (of_kind(objects, "Deployment"), before))
    has_a_new_image = wanted["containers"][0]["image"] != running["containers"][0]["image"]
    if canary.node and (is_edited or (has_a_new_image and canary.awaits_the_rest)):
        with checks.with_policy(cluster, _TRIAL), _trial(cluster, wanted, config, canary.node) as address:
            canary.check(moment="", dns=True, dns_server=address, service="", peers={})
    working = rollouts.nodes_with_a_ready_pod(cluster, LOCAL)
    if _has(of_kind(objects, "Service"), _ONLY_OWN_NODE) and not keeps_lookups_local(cluster):
        # Every node needs its own pod first. At the end of an upgrade, that is left to the next run.
        apply(_with_service(objects, dict.fromkeys(_ONLY_OWN_NODE)))
        if not canary.awaits_the_rest:
            return
        rollouts.roll(
            cluster, LOCAL, [name for name, node in list_nodes(cluster).items() if node.ready], canary.timeout
        )
    apply(objects)
    for where in (_DEPLOYMENT, system("daemonsets", LOCAL)):
        if is_edited and cluster.find(where):
            rollouts.outdate(cluster, where, config)
    if canary.awaits_the_rest:
        if not lack_of(before):
            rollouts.await_deployment(cluster, NAME, canary.timeout)
        rollouts.roll(cluster, LOCAL, working, canary.timeout)


def remove_trial(cluster: Cluster) -> None:
    for resource in ("pods", "configmaps"):
        cluster.delete(system(resource, _TRIAL))


@contextlib.contextmanager
def _trial(cluster: Cluster, wanted: Object, config: Object, node: str) -> Iterator[str]:
    """Gives the address of a replica that no Service selects."""
    spec = {**copy.deepcopy(wanted), "nodeName": node, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    spec.update(tolerations=[{"operator": "Exists"}], volumes=[{**spec["volumes"][0], "configMap": {"name": _TRIAL}}])
    container = spec["containers"][0]
    # A Corefile with no `health` would work for two minutes, and then have every replica killed.
    container["startupProbe"] = {
        "httpGet": container.pop("livenessProbe")["httpGet"],
        "periodSeconds": 1,
        "failureThreshold": 600,
    }
    container["readinessProbe"]["periodSeconds"] = 1
    try:
        cluster.create(system("configmaps"), {"metadata": {"name": _TRIAL}, "data": config})
        cluster.create(system("pods"), {"metadata": {"name": _TRIAL, "labels": {TEST_LABEL: "dns"}}, "spec": spec})
        yield _await_trial(cluster)
    except MusterError as error:
        raise MusterError(
            f"a trial replica of CoreDNS shows that {error}. Suspect {OPTION}.dns.corefile, or CoreDNS's image"
        ) from None
    finally:
        remove_trial(cluster)


def _await_trial(cluster: Cluster) -> str:
    pod = Object()

    def is_starting() -> bool:
        return pod["status"]["phase"] == "Pending" and not rollouts.is_failing(pod)

    for _attempt in Deadline(_TRIAL_TIMEOUT, is_starting).attempts(longest=0.3):
        if is_ready(pod := cluster.get(system("pods", _TRIAL))):
            return str(pod["status"]["podIP"])
        if pod["status"]["phase"] in ("Failed", "Succeeded"):
            break
    cause = (
        "it does not answer the probes of the plugins health and ready"
        if pod["status"]["phase"] == "Running"
        else trouble_of([pod])
    )
    with (
        contextlib.suppress(MusterError),
        cluster.stream(system("pods", _TRIAL, "log"), {"tailLines": 20}, patience=2) as log,
    ):
        cause = f"{cause} ({' '.join(telling_lines(b''.join(log).decode(errors='replace').splitlines(), 2))})"
    raise MusterError(f"the check 'DNS' fails: {cause}")


def await_a_pod(cluster: Cluster, nodes: Mapping[str, Node], lost: Collection[str]) -> None:
    """`lost` has the addresses of hosts that have only just died, whose pods still seem to be ready."""
    pods, at_first = [], dict[str, int]()
    for _attempt in Deadline(READY_TIMEOUT, lambda: rollouts.is_pulling(cluster, nodes)).attempts(longest=0.5):
        pods = checks.dns_pods(cluster, checks.MANY_PEERS)
        has_one = any(is_ready(pod) and pod["status"].get("hostIP") not in lost for pod in pods)
        # Restarts from before the wait say nothing: each reboot of a node adds one.
        counts = {pod["metadata"]["uid"]: rollouts.restart_count(pod) for pod in pods}
        restarts = [count - at_first.setdefault(uid, count) for uid, count in counts.items()]
        # A node whose kube-proxy is still on its way would not reach the Service.
        if (has_one or min(restarts, default=0) > 1) and not rollouts.is_pulling(cluster, nodes):
            break
    if not has_one:
        cause = trouble_of(pods) or "it cannot reach the API through its Service" if pods else "it has no pod"
        raise MusterError(
            f"CoreDNS is not ready: {cause}. See the logs of its pods and of kube-proxy's in kube-system, and check "
            f"{OPTION}.dns.corefile."
        )


def spread(cluster: Cluster, members: Collection[str], check_mode: bool, report: Reporter) -> bool:
    """The scheduler keeps the replicas apart only if it has a choice, and the first node is Ready before the others."""
    if cluster.find(system("daemonsets", LOCAL)):
        return False
    # One that is ready comes last, so that it stays.
    pods = map(Pod.from_api, sorted(checks.dns_pods(cluster, checks.MANY_PEERS), key=is_ready))
    replicas = [pod for pod in pods if not (pod.terminating or pod.finished)]
    if not (dns.are_crowded(replicas, members) and dns.could_move(replicas[0], list_nodes(cluster).values())):
        return False
    if not check_mode and evict(cluster, replicas[0]) != TERMINATING:
        report.warn(f"Every replica of CoreDNS is on {replicas[0].node}, and {replicas[0]} could not be evicted.")
        return False
    report.progress(f"Every replica of CoreDNS is on {replicas[0].node}: move one to another node")
    return True
