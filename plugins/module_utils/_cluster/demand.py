"""Reads what the autoscaler decides from."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .._clients.kubernetes import Cluster, Object, path
from .._pool.pods import Pod
from .._pool.scale import Workload
from .drain import list_pods


def read_workload(cluster: Cluster, expected: Iterable[Object], warn: Callable[[str], None]) -> Workload:
    """`expected` holds the specs of pods that are not in the cluster yet."""
    return Workload(
        [pod for pod in list_pods(cluster) if not pod.finished],
        cluster.list(path("poddisruptionbudgets")).items,
        [Pod.from_api({"spec": spec}) for spec in expected],
    )
