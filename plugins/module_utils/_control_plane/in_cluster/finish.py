"""Done means that it works: the nodes are Ready, each new one reaches the DNS Service, and the add-ons are there."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._addon.readiness import lack_of, trouble_of
from ..._clients.kubernetes import Cluster, Object, path
from ..._clock import Deadline
from ..._cluster.drain import evict
from ..._cluster.nodes import edit_nodes, find_nodes, list_nodes
from ..._cluster.records import Records
from ..._errors import MusterError
from ..._labels import CONTROL_PLANE_LABEL, PREFIX
from ..._module import Result
from ..._pool.eviction import TERMINATING
from ..._pool.model import Node
from ..._pool.pods import Pod
from ..._values import listed
from ..config.spec import ClusterSpec
from ..execution.run import ClusterRun
from ..planning import dns
from . import addons, kube_proxy

#: On a Node that has reached the DNS Service once.
DNS_CHECKED = f"{PREFIX}dns-checked"
#: Each wait may have an image to pull.
READY_TIMEOUT, DNS_TIMEOUT = 300, 120


def apply_early_addons(run: ClusterRun) -> Result:
    """Not waited for: a pod network may need the pools' nodes, as they need it."""
    early = [addon for addon in run.declaration.spec.addons if addon.before_pools]
    if not (early and run.declaration.scope.builds) or run.state.awaits_building or run.state.is_gone:
        return {}
    return addons.apply(run.cluster, early, run.declaration.check_mode, run.report, wait=False)


def await_nodes(run: ClusterRun) -> Result:
    """Also notes which hosts must show that they reach the DNS Service."""
    state, operation = run.state, run.operation
    if run.declaration.check_mode or state.is_gone:
        return {}
    spec = operation.cluster.spec
    if obstacle := state.progress.read().obstacle:
        raise MusterError(obstacle)
    early = [addon for addon in spec.addons if addon.before_pools]
    result = addons.apply(run.cluster, early, False, run.report, wait=True)
    result["changed"] |= kube_proxy.follow_the_cluster(run.cluster, spec, run.report)
    members = {host: operation.cluster.hosts[host].node_name for host in operation.planned_hosts}
    nodes = list_nodes(run.cluster)
    new = [name for name in members.values() if name in nodes and DNS_CHECKED not in nodes[name].annotations]
    if spec.network.provider == "addon" and not early and not all(nodes[name].ready for name in new):
        run.report.warn("The nodes will not be Ready until a pod network runs. Declare one in muster_cluster.addons.")
        return result
    nodes.update(_await_ready(run.cluster, new))
    by_key = {host.lower(): host for host in run.declaration.visible}
    pooled = {
        key: member.node for record in Records(run.cluster).own.values() for key, member in record.members.items()
    }
    hosts = {**{by_key[key]: name for key, name in pooled.items() if key in by_key}, **members}
    with state.progress.edit() as progress:
        progress.unproven = {
            host: name
            for host, name in hosts.items()
            if name in nodes and nodes[name].ready and DNS_CHECKED not in nodes[name].annotations
        }
        # An adopted cluster's DNS and pod network are its owner's, and were there before us.
        if operation.cluster.adopted:
            progress.unproven = {}
        if progress.unproven:
            lost = [address for host, address in operation.addresses.items() if host not in members]
            progress.dns_servers = {**_await_dns_pods(run.cluster, nodes, lost), spec.network.dns_address: ""}
            progress.plays["unproven"] = list(progress.unproven)
    return result


def _await_ready(cluster: Cluster, names: Collection[str]) -> dict[str, Node]:
    waiting: list[Node] = []
    for _attempt in Deadline(READY_TIMEOUT).attempts(longest=0.5):
        nodes = find_nodes(cluster, names)
        if not (waiting := [node for node in nodes.values() if not node.ready]):
            return nodes
    raise MusterError(
        f"After {READY_TIMEOUT} s, {listed(node.name for node in waiting)} is not Ready: {waiting[0].complaint}"
    )


def _await_dns_pods(cluster: Cluster, nodes: Mapping[str, Node], lost: Collection[str]) -> dict[str, str]:
    """The node of each that is ready, by its address. A pod on a host that has only just died still seems to be."""
    pods, ready = [], {}
    for _attempt in Deadline(READY_TIMEOUT, lambda: is_pulling(cluster, nodes)).attempts(longest=0.5):
        pods = cluster.list(path("pods", namespace="kube-system"), labels="k8s-app=kube-dns").items
        ready = {
            pod["status"]["podIP"]: pod["spec"]["nodeName"]
            for pod in pods
            if _is_ready(pod)
            and not pod["metadata"].get("deletionTimestamp")
            and pod["status"].get("hostIP") not in lost
            and getattr(nodes.get(pod["spec"]["nodeName"]), "ready", False)
        }
        restarts = [each.get("restartCount", 0) for pod in pods for each in pod["status"].get("containerStatuses", [])]
        # A node whose kube-proxy is still on its way would not reach the Service.
        if (ready or max(restarts, default=0) > 1) and not is_pulling(cluster, nodes):
            break
    if ready:
        return ready
    raise MusterError(
        f"CoreDNS is not ready: {trouble_of(pods) or 'it cannot reach the API through its Service'}. See the logs of "
        "its pods and of kube-proxy's in kube-system, and check muster_cluster.dns.corefile."
    )


def _is_ready(pod: Object) -> bool:
    return pod["status"]["phase"] == "Running" and not lack_of({**pod, "apiVersion": "v1", "kind": "Pod"})


def is_pulling(cluster: Cluster, nodes: Mapping[str, Node]) -> bool:
    """Whether a Ready node is at its first pull of the image of CoreDNS or kube-proxy."""
    pending = {"labels": "k8s-app in (kube-dns,kube-proxy)", "fields": "status.phase=Pending"}
    for pod in cluster.list(path("pods", namespace="kube-system"), **pending).items:
        if getattr(nodes.get(pod["spec"].get("nodeName")), "ready", False):
            about = f"involvedObject.uid={pod['metadata']['uid']}"
            events = cluster.list(path("events", namespace="kube-system"), fields=about).items
            if {event.get("reason") for event in events} & {"Pulling", "Pulled", "Failed"} == {"Pulling"}:
                return True
    return False


def dns_failure(spec: ClusterSpec, node: str, silent: Mapping[str, str]) -> MusterError:
    """`silent` has the servers that gave this node no answer, as Progress.dns_servers does."""
    for address, other in silent.items():
        if other:
            likely = {
                "routed": "Let both hosts forward the pod subnet (53/udp here), and stop any filter of source "
                "addresses between them, or set network.provider: addon.",
                "addon": "Open the pod network's ports between them: 8472/udp or 4789/udp for VXLAN, or 179/tcp and "
                "IP-in-IP for BGP.",
            }[spec.network.provider]
            return MusterError(
                f"The node {node} gets no answer from the DNS pod {address} on the node {other}. {likely}"
            )
    proxy = "the log of kube-proxy on this node" if spec.network.kube_proxy else "the add-on that replaces kube-proxy"
    return MusterError(
        f"The node {node} reaches the DNS pods, and not their Service at {spec.network.dns_address} (53/udp). Check "
        f"{proxy}, and that the host has a route, such as a default one, to {spec.network.service_subnet}."
    )


def apply_addons(run: ClusterRun) -> Result:
    if run.state.is_gone:
        return {}
    spec, has_pools = run.operation.cluster.spec, run.declaration.scope.with_pools and run.declaration.has_pools
    late = [addon for addon in spec.addons if not addon.before_pools]
    if run.state.awaits_building:
        for addon in (addon for addon in spec.addons if addon.spec.source):
            run.report.progress(f"Add-on '{addon.spec.name}' would be applied")
        return {"changed": bool(spec.addons)}
    if proven := run.state.progress.read().unproven:
        patch = {"metadata": {"annotations": {DNS_CHECKED: "true"}}}
        nodes = find_nodes(run.cluster, proven.values()).values()
        edit_nodes(run.cluster, nodes, lambda node: {} if DNS_CHECKED in node.annotations else patch)
        run.report.progress(f"Ready, and reaching the DNS Service: {listed(sorted(proven))}")
    moved = not run.operation.cluster.adopted and _spread_dns(run)
    if late and not (spec.control_plane.schedulable or has_pools or _has_workers(run.cluster)):
        run.report.warn("The add-ons are not applied yet, because no node takes pods. Run muster.kube.site.")
        return {"changed": moved}
    result = addons.apply(run.cluster, late, run.declaration.check_mode, run.report, wait=True)
    return {**result, "changed": moved or result["changed"]}


def _spread_dns(run: ClusterRun) -> bool:
    """The scheduler keeps the replicas apart only if it has a choice, and the first node is Ready before the others."""
    pods = run.cluster.list(path("pods", namespace="kube-system"), labels="k8s-app=kube-dns").items
    # One that is ready comes last, so that it stays.
    replicas = [pod for pod in map(Pod.from_api, sorted(pods, key=_is_ready)) if not (pod.terminating or pod.finished)]
    members = [run.operation.cluster.hosts[host].node_name for host in run.operation.planned_hosts]
    if not (dns.are_crowded(replicas, members) and dns.could_move(replicas[0], list_nodes(run.cluster).values())):
        return False
    if not run.declaration.check_mode and evict(run.cluster, replicas[0]) != TERMINATING:
        run.report.warn(f"Every replica of CoreDNS is on {replicas[0].node}, and {replicas[0]} could not be evicted.")
        return False
    run.report.progress(f"Every replica of CoreDNS is on {replicas[0].node}: move one to another node")
    return True


def _has_workers(cluster: Cluster) -> bool:
    return bool(cluster.get(path("nodes"), {"labelSelector": f"!{CONTROL_PLANE_LABEL}", "limit": 1})["items"])
