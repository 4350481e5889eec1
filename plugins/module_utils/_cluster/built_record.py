"""Finds the record of a cluster from muster_cluster."""

from __future__ import annotations

from .._clients.kubernetes import Cluster, Object, if_permitted, path
from .._labels import SYSTEM_NAMESPACE
from .built import RECORD, BuiltCluster, read_record


def find(cluster: Cluster) -> BuiltCluster | None:
    """None for a cluster that was built elsewhere."""
    config_map = stored(cluster)
    return read_record(config_map) if config_map else None


def stored(cluster: Cluster) -> Object | None:
    if cluster.foreseen:
        return {"data": cluster.foreseen.record}
    with if_permitted():
        return cluster.find(path("configmaps", RECORD, namespace=SYSTEM_NAMESPACE))
    return None
