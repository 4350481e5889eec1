"""Keeps the NetworkPolicies of the jobs that are cut off, and refuses such jobs where nothing would enforce them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._clients.kubernetes import ApiError, Cluster, path
from ..._cluster import built_record
from ..._cluster.built import BuiltCluster
from ..._errors import InputError
from ..manifests import isolation
from ..options.containers import Object
from ..options.spec import JobSpec


def outdated(cluster: Cluster, jobs: Sequence[JobSpec]) -> list[tuple[str, Object]]:
    """Each policy that is missing or differs, after its namespace."""
    cut_off = {(job.namespace, job.network): job for job in jobs if job.present and job.network != "cluster"}
    built = built_record.find(cluster) if cut_off else None
    found = []
    for (namespace, network), job in cut_off.items():
        # Any other cluster is judged from the job's own pod.
        if built and built.provider != "addon" and not built.policy:
            raise InputError(
                f"{job.prefix}network",
                f"is {network}, and nothing in this cluster enforces NetworkPolicy. Set "
                "muster_cluster.network.policy: true and run muster.kube.site, or leave the option out.",
            )
        wanted = isolation.policy(network, _addresses(cluster, built) if network == "internet" else ())
        stored = cluster.find(path("networkpolicies", wanted["metadata"]["name"], namespace=namespace))
        found += [] if stored and stored["spec"] == wanted["spec"] else [(namespace, wanted)]
    return found


def _addresses(cluster: Cluster, built: BuiltCluster | None) -> Iterator[str]:
    yield from filter(None, built.pod_subnet.split(",")) if built else ()
    for node in (node for page in cluster.pages(path("nodes")) for node in page["items"]):
        yield from node["spec"].get("podCIDRs", ())
        yield from (each["address"] for each in node["status"].get("addresses", ()) if each["type"].endswith("IP"))


def put(cluster: Cluster, namespace: str, policy: Object) -> None:
    try:
        cluster.create(path("networkpolicies", namespace=namespace), policy)
    except ApiError as error:
        if error.status != 409:
            raise
        cluster.replace(path("networkpolicies", policy["metadata"]["name"], namespace=namespace), policy)
