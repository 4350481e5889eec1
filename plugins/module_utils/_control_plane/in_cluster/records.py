"""What the cluster keeps about its control plane: the record that nodes read, and how far the phases have come."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..._clients.kubernetes import ApiError, Cluster, Object, path
from ..._clients.system_namespace import create_in_system_namespace
from ..._cluster import built_record, record_format, store
from ..._cluster.built import PROXY_LISTS, RECORD, BuiltCluster, read_record, record_data
from ..._cluster.nodes import edit_nodes, list_nodes
from ..._labels import CONTROL_PLANE_LABEL, SYSTEM_NAMESPACE
from ..._pool.model import Node, PoolRecord
from ..._pool.options.names import OWN
from ..config.spec import CONTROL_PLANE


def path_of(name: str) -> str:
    return path("configmaps", name, namespace=SYSTEM_NAMESPACE)


def put(cluster: Cluster, name: str, content: Object) -> None:
    body = {**content, "metadata": {"name": name}}
    try:
        create_in_system_namespace(cluster, "configmaps", body)
    except ApiError as error:
        if error.status != 409:
            raise
        cluster.replace(path_of(name), body)


def read_phases(cluster: Cluster) -> PoolRecord | None:
    """It has a pool's format, under a name and labels that no pool has."""
    found = cluster.find(path_of(CONTROL_PLANE))
    if found is None:
        return None
    as_a_pools = store.config_map_for(CONTROL_PLANE, OWN, ())["metadata"]
    entry = store.PoolSummary.of({**found, "metadata": as_a_pools})
    return record_format.decode(replace(entry, config_map=found))


def save_phases(cluster: Cluster, record: PoolRecord) -> None:
    put(cluster, CONTROL_PLANE, record_format.encode(record))


def note(cluster: Cluster, entries: Mapping[str, str]) -> None:
    if built_record.stored(cluster):
        cluster.patch(path_of(RECORD), {"data": dict(entries)})


def save(cluster: Cluster, built: BuiltCluster, entries: Mapping[str, str], only_way_in: str = "") -> None:
    """`entries` go beside the record. Nodes whose proxies do not list its servers yet are marked first."""
    stored = built_record.stored(cluster)
    listed = read_record(stored).addresses if stored else [only_way_in] if only_way_in else built.addresses
    if not set(built.addresses) <= set(listed) or (only_way_in and not stored):
        patch = {"metadata": {"annotations": {PROXY_LISTS: ",".join(listed)}}}
        workers = [node for node in list_nodes(cluster).values() if CONTROL_PLANE_LABEL not in node.labels]
        edit_nodes(cluster, workers, lambda node: {} if PROXY_LISTS in node.annotations else patch)
    put(cluster, RECORD, {"data": {**entries, **record_data(built)}})


def proxies(nodes: Mapping[str, Node], recorded: BuiltCluster | None) -> dict[str, list[str]]:
    """The addresses that each working worker can reach the API at."""
    return {
        name: node.annotations[PROXY_LISTS].split(",") if PROXY_LISTS in node.annotations else recorded.addresses
        for name, node in nodes.items()
        if recorded and node.ready and CONTROL_PLANE_LABEL not in node.labels
    }
