"""Reads what the autoscaler decides from."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .._clients.kubernetes import Cluster, Object, path
from .._pool.autoscaling.scale import Workload
from .._pool.pods import Pod
from .._values import listed
from .volumes import read_storage


def read_workload(cluster: Cluster, expected: Iterable[Object], warn: Callable[[str], None]) -> Workload:
    """`expected` holds the specs of pods that are not in the cluster yet."""
    everyone = (Pod.from_api(item) for page in cluster.pages(path("pods")) for item in page.get("items") or [])
    pods = [pod for pod in everyone if pod.terminating or not pod.finished]
    storage = read_storage(cluster)
    if storage.forbidden and any(pod.claimed_volumes for pod in pods):
        warn(
            f"This account may not list {listed(storage.forbidden)}, so autoscaling cannot tell where volumes can "
            "follow their pods. A member stays if that is in doubt, and a pool may grow for a pod that its new node "
            "cannot run. Grant list on them (see docs/rbac.md)."
        )
    budgets = cluster.list(path("poddisruptionbudgets")).items
    return Workload(pods, budgets, [Pod.from_api({"spec": spec}) for spec in expected], storage)
