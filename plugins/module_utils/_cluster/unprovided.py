"""What the cluster has accepted, and has nothing to serve with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._agent.layout import TEST_PODS
from .._clients.kubernetes import Cluster, Object, if_permitted, path
from .._clock import parse_time
from .._values import listed

#: The ValidatingAdmissionPolicy of a cluster in which nothing enforces NetworkPolicy.
POLICY_WARNING = "muster-unenforced-network-policy"
#: A provider that exists has had this many seconds to give a Service its address.
_GRACE = 30


def _names(objects: Iterable[Object]) -> str:
    return listed([f"{each['metadata']['namespace']}/{each['metadata']['name']}" for each in objects], 5)


def policies(cluster: Cluster) -> list[str]:
    """All but those of the checks."""
    found = (each["metadata"] for each in cluster.list(path("networkpolicies")).items)
    return [f"{each['namespace']}/{each['name']}" for each in found if not each["name"].startswith(TEST_PODS)]


def notes(cluster: Cluster) -> Iterator[str]:
    with if_permitted():
        if cluster.find(path("validatingadmissionpolicies", POLICY_WARNING)) and (unenforced := policies(cluster)):
            yield f"Nothing enforces the NetworkPolicies {listed(unenforced, 5)}. See muster_cluster.network.policy."
    with if_permitted():
        claims = cluster.list(path("persistentvolumeclaims")).items
        pending = [each for each in claims if each["status"].get("phase") == "Pending"]
        classes = (
            {each["metadata"]["name"] for each in cluster.list(path("storageclasses")).items} if pending else set()
        )
        # An empty name asks for a volume that is made by hand.
        if names := _names(each for each in pending if each["spec"].get("storageClassName") not in {"", *classes}):
            yield f"No StorageClass serves the pending claims {names}. See muster_cluster.storage."
    with if_permitted():
        asking = [each for each in cluster.list(path("services")).items if each["spec"]["type"] == "LoadBalancer"]
        waiting = [each for each in asking if not each["status"].get("loadBalancer", {}).get("ingress")]
        if names := _names(
            e for e in waiting if cluster.now() - parse_time(e["metadata"]["creationTimestamp"]) >= _GRACE
        ):
            yield f"Nothing gives the Services {names} an address. See muster_cluster.load_balancer."
