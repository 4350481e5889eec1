"""What cuts a job off from the network: a NetworkPolicy, and an init container that waits until that is in force."""

from __future__ import annotations

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from ..._errors import InputError
from .. import names
from ..files.helpers import helper
from ..options.containers import Object
from ..options.spec import JobSpec

GUARD = "muster-network"
_PATIENCE = 60
_PUBLIC = (IPv4Network("0.0.0.0/0"), IPv6Network("2000::/3"))
#: The last is where Azure tells a machine its secrets.
_NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", "168.63.129.16/32"),
)
# A policy reaches a new pod late, if at all. The API server and the kubelet are two that would answer it.
_AWAIT = """trap 'exit 143' TERM
command -v nc >/dev/null || { echo "helper_image has no nc. Use a busybox."; exit 1; }
answers() { printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc -w 2 "$2" "$3" >/dev/null 2>&1 && echo "$1"; }
end=$(($(date +%s) + $1))
while :; do
  open=$(answers "the API server" "$KUBERNETES_SERVICE_HOST" 443 & answers "its own node" "$NODE_IP" 10250; wait)
  [ -n "$open" ] || exit 0
  [ "$(date +%s)" -lt "$end" ] || break
  sleep 0.2
done
echo "The job is not cut off, so its command did not run: after $1 s it still reaches $(echo "$open" | head -n 1)."
echo "Have NetworkPolicy enforced on this node, and remove any other policy that lets this pod out."
exit 1"""


def added_to(pod: Object, spec: JobSpec) -> Object:
    """The pod's spec, in which nothing of the job's runs before the policy holds, or can forge packets after that."""
    if spec.network == "cluster":
        return pod
    if pod.get("hostNetwork"):
        raise InputError(f"{spec.prefix}network", "cannot cut off a pod that has hostNetwork. Leave one out.")
    guard = helper(GUARD, _AWAIT, min(_PATIENCE, spec.start_timeout // 2), spec, pod)
    guard["env"] = [{"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}]
    lists = {"initContainers": [guard, *pod.get("initContainers", ())], "containers": pod["containers"]}
    return {**pod, **{field: [_without_raw_sockets(each) for each in items] for field, items in lists.items()}}


def _without_raw_sockets(container: Object) -> Object:
    security = container.get("securityContext") or {}
    capabilities = security.get("capabilities") or {}
    dropped = list(dict.fromkeys([*(capabilities.get("drop") or ()), "NET_RAW"]))
    return {**container, "securityContext": {**security, "capabilities": {**capabilities, "drop": dropped}}}


def policy(network: str, of_the_cluster: Iterable[str]) -> Object:
    """One serves all such jobs of a namespace. `of_the_cluster` has the addresses and subnets of nodes and pods."""
    spec: Object = {
        "podSelector": {"matchLabels": {names.NETWORK_LABEL: network}},
        "policyTypes": ["Ingress", "Egress"],
    }
    if network == "internet":
        dns = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
            "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
        }
        spec["egress"] = [
            {"to": [dns], "ports": [{"port": 53, "protocol": each} for each in ("UDP", "TCP")]},
            {"to": [{"ipBlock": block} for block in _public_blocks(of_the_cluster)]},
        ]
    metadata = {"name": f"muster-job-network-{network}", "labels": {names.CREATOR_LABEL: names.CREATOR}}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def _public_blocks(of_the_cluster: Iterable[str]) -> Iterable[Object]:
    private = list(map(ip_network, _NOT_PUBLIC))
    own = [each for each in map(ip_network, sorted(set(of_the_cluster))) if not any(map(each.overlaps, private))]
    for public in _PUBLIC:
        closed = [str(each) for each in (*private, *own) if each.overlaps(public)]
        yield {"cidr": str(public), **({"except": closed} if closed else {})}
