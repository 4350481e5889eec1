"""Reading and changing many Nodes at once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .._clients.kubernetes import ApiError, Cluster, Object, path
from .._clock import Deadline
from .._errors import MusterError
from .._pool.model import Node

Patch = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

PARALLEL = 16
_CONFLICT_PATIENCE = 60


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(PARALLEL) as threads:
        return list(threads.map(function, items))


def list_nodes(cluster: Cluster) -> dict[str, Node]:
    pages = cluster.pages(path("nodes"))
    return {item["metadata"]["name"]: Node.from_api(item) for page in pages for item in page.get("items") or []}


def find_node(cluster: Cluster, name: str) -> Node | None:
    found = cluster.find(path("nodes", name))
    return Node.from_api(found) if found else None


def find_nodes(cluster: Cluster, names: Collection[str]) -> dict[str, Node]:
    """Those of the named nodes that exist."""
    if len(names) > PARALLEL:
        wanted = set(names)
        return {name: node for name, node in list_nodes(cluster).items() if name in wanted}
    return {node.name: node for node in in_parallel(lambda name: find_node(cluster, name), names) if node}


def available_nodes(cluster: Cluster) -> set[str]:
    """The names of the nodes that are Ready and not cordoned."""
    return {row["Name"] for row in cluster.table(path("nodes")) if row["Status"] == "Ready"}


def pods_on(cluster: Cluster, nodes: Iterable[str]) -> list[Object]:
    """One request for each node, so that the cost follows these nodes and not the cluster's size."""
    lists = in_parallel(lambda node: cluster.list(path("pods"), fields=f"spec.nodeName={node}").items, nodes)
    return [pod for found in lists for pod in found]


def edit_nodes(cluster: Cluster, nodes: Iterable[Node], decide: Callable[[Node], Patch]) -> dict[str, Node]:
    """Sends each node the patch decided for it, if any. Returns those patched, as they now are."""
    due = [(node, patch) for node in nodes if (patch := decide(node))]
    return {node.name: node for node in in_parallel(lambda item: _edit(cluster, *item, decide), due) if node}


def _edit(cluster: Cluster, node: Node, patch: Patch, decide: Callable[[Node], Patch]) -> Node | None:
    for _ in Deadline(_CONFLICT_PATIENCE).attempts(first=0.005, longest=0.2):
        # The patch holds only for the node that it was decided from: a list of taints replaces the whole list.
        metadata = {**patch.get("metadata", {}), "resourceVersion": node.resource_version}
        try:
            return Node.from_api(cluster.patch(path("nodes", node.name), {**patch, "metadata": metadata}))
        except ApiError as error:
            if error.status not in (404, 409):
                raise
        fresh = find_node(cluster, node.name)
        if fresh is None or not (patch := decide(fresh)):
            return fresh
        node = fresh
    raise MusterError(
        f"Node {node.name} keeps changing under this run. Stop whatever edits it so often, and run again."
    )
