"""Where CoreDNS runs: on every node if kube-proxy keeps lookups there, and else with its replicas apart."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..._pool.autoscaling.fit import Bin
from ..._pool.model import Node
from ..._pool.pods import Pod

#: The DaemonSet.
LOCAL = "coredns-local"


def are_crowded(replicas: Sequence[Pod], control_plane_nodes: Collection[str]) -> bool:
    """Whether one node's loss would take them all. The only control-plane host would take the API too."""
    nodes = {pod.node for pod in replicas}
    return len(replicas) > 1 and len(nodes) == 1 and nodes not in ({""}, set(control_plane_nodes))


def could_move(replica: Pod, nodes: Iterable[Node]) -> bool:
    others = (node for node in nodes if node.name != replica.node and node.ready and not node.cordoned)
    return any(Bin(node.name, node.labels, node.taints, None).accepts(replica) for node in others)
