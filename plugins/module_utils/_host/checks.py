"""What a node's checks are to reach in this cluster, and what their failures mean. _agent/checks makes them."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from .._agent.layout import POD_NETWORK, TEST_LABEL, TEST_PODS
from .._agent.model import API, CONTROLLERS, DNS, PODS, SERVICES, CheckRequest
from .._clients.kubernetes import ApiError, Cluster, Object, if_permitted, path
from .._cluster import built_record
from .._cluster.nodes import find_nodes
from .._cluster.owners import is_ready
from .._errors import MusterError
from .._labels import PREFIX
from .._pod_network.peers import PORTS, announced
from .parts import digest_of

#: On a Node that has passed every check, until a run lets a change through although one fails.
PASSED = f"{PREFIX}dns-checked"
DNS_PODS = "k8s-app=kube-dns"
#: How many DNS pods a node tries: enough that one is alive, and enough to find a pair of nodes that is cut off.
FEW_PEERS, MANY_PEERS = 5, 30
#: In seconds. A check that passes takes a moment, and clients suffer for as long as a bad change is given.
TIMEOUT, TIMEOUT_BEFORE = 15, 3
#: Long, since a node whose pod is only slow would be taken for one that starts none.
_POD_TIMEOUT_BEFORE = 60

_PORTS = {
    "routed": "Let both hosts forward the pod subnet (53/tcp here), and stop any filter of source addresses between "
    "them, or set network.provider: vxlan",
    **{name: f"Open {port}/udp between the nodes, and see journalctl -u {POD_NETWORK}" for name, port in PORTS.items()},
    "addon": "Open the pod network's ports between the nodes: 8472/udp or 4789/udp for VXLAN, or 179/tcp and IP-in-IP "
    "for BGP",
}
_REMEDIES = {
    SERVICES: "See the log of the node's kube-proxy, and check that pods reach 6443/tcp on the control plane",
    DNS: "Check the kubelet's clusterDNS and clusterDomain, the Corefile, and that pods reach 53/udp",
    API: "See its log under /var/log/pods",
    CONTROLLERS: "See the logs of the controller manager and the scheduler",
}


def dns_pods(cluster: Cluster, most: int) -> list[Object]:
    with if_permitted():
        pages = cluster.pages(path("pods", namespace="kube-system"), {"labelSelector": DNS_PODS, "limit": most})
        return list(itertools.islice((pod for page in pages for pod in page["items"]), most))
    return []


def _has_kube_proxy(cluster: Cluster) -> bool:
    with if_permitted():
        named = cluster.list(path("daemonsets", namespace="kube-system"), fields="metadata.name=kube-proxy")
        return bool(named.items)
    return False


def has_subjects(cluster: Cluster) -> bool:
    """Whether a pod has anything to reach."""
    return bool(dns_pods(cluster, 1)) or _has_kube_proxy(cluster)


def peers_among(cluster: Cluster, pods: Iterable[Object], lost: Collection[str] = ()) -> dict[str, str]:
    """The node of each that should answer, by its address. `lost` has the addresses of hosts that have just died."""
    ready = [pod for pod in pods if is_ready(pod) and pod["status"].get("hostIP") not in lost]
    nodes = find_nodes(cluster, {pod["spec"]["nodeName"] for pod in ready})
    found = {pod["status"]["podIP"]: pod["spec"]["nodeName"] for pod in ready}
    return {address: name for address, name in found.items() if name in nodes and nodes[name].ready}


def subjects(cluster: Cluster, lost: Collection[str] = (), *, every_peer: bool = False) -> CheckRequest:
    pods, service = dns_pods(cluster, MANY_PEERS if every_peer else FEW_PEERS), ""
    if pods or _has_kube_proxy(cluster):
        with if_permitted():
            service = cluster.get(path("services", "kubernetes", namespace="default"))["spec"]["clusterIP"]
    return CheckRequest(service=service, dns=bool(pods), peers=peers_among(cluster, pods, lost), every_peer=every_peer)


def _policy_name(user: str) -> str:
    return f"{TEST_PODS}-{digest_of(user)[:8]}"


def add_policy(cluster: Cluster, user: str) -> bool:
    """Lets the test pods through, if kube-system has a NetworkPolicy. Nodes that are checked at once each have one."""
    policies = path("networkpolicies", namespace="kube-system")
    selector = {"matchExpressions": [{"key": TEST_LABEL, "operator": "Exists"}]}
    spec = {"podSelector": selector, "policyTypes": ["Ingress", "Egress"], "ingress": [{}], "egress": [{}]}
    needed = False
    # A killed run may have left it. If it is not permitted, the checks show whether that matters.
    with contextlib.suppress(ApiError):
        if needed := bool(cluster.get(policies, {"limit": 1})["items"]):
            cluster.create(policies, {"metadata": {"name": _policy_name(user)}, "spec": spec})
    return needed


def remove_policy(cluster: Cluster, user: str) -> None:
    with contextlib.suppress(MusterError):
        cluster.delete(path("networkpolicies", _policy_name(user), namespace="kube-system"))


@contextlib.contextmanager
def with_policy(cluster: Cluster | None, user: str) -> Iterator[None]:
    with contextlib.ExitStack() as cleanup:
        if cluster and add_policy(cluster, user):
            cleanup.callback(remove_policy, cluster, user)
        yield


def for_node(found: CheckRequest, node: str) -> CheckRequest:
    """Of a new cluster, DNS may wait for its nodes."""
    peers = {address: name for address, name in found.peers.items() if name != node}
    request = replace(found, peers=peers, dns=found.dns and bool(found.peers or not found.new_node))
    is_before = found.moment == "before"
    return replace(request, timeout=TIMEOUT_BEFORE, pod_timeout=_POD_TIMEOUT_BEFORE) if is_before else request


def skipped(found: CheckRequest) -> str:
    """Says which checks have no subject in this cluster, if any."""
    if not found.dns:
        names, lacks = ([PODS, DNS], "DNS pods") if found.service else ([PODS, SERVICES, DNS], "kube-proxy or DNS pods")
        return f"These checks are skipped, since no {lacks} can be found: {', '.join(names)}."
    unread = f"The check '{SERVICES}' is skipped, since the kubeconfig may not get the Service default/kubernetes."
    return "" if found.service else f"{unread} See docs/rbac.md."


def _provider_of(cluster: Cluster, node: str) -> str:
    """While a cluster moves to another, its record and its nodes differ."""
    built, found = built_record.find(cluster), find_nodes(cluster, [node]).get(node)
    own = announced(found.annotations, built.pod_subnet) if built and found else None
    return own.provider if own else built.provider if built else "addon"


def explain(cluster: Cluster, node: str, failures: Mapping[str, str]) -> str:
    remedies = {**_REMEDIES, PODS: _PORTS[_provider_of(cluster, node)] if PODS in failures else ""}
    # Without the network between pods, what is built on it fails too.
    shown = {name: cause for name, cause in failures.items() if PODS not in failures or name not in (SERVICES, DNS)}
    said = (f"the check '{name}' fails: {cause.rstrip('.')}" for name, cause in shown.items())
    return ". ".join(["; and ".join(said), *(remedies[name] for name in shown if name in remedies)])
