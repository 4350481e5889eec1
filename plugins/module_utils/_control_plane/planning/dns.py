"""Whether a replica of CoreDNS should move to another node."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..._pool.autoscaling.fit import Bin
from ..._pool.model import Node
from ..._pool.pods import Pod


def are_crowded(replicas: Sequence[Pod], control_plane_nodes: Collection[str]) -> bool:
    """Whether one node's loss would take them all. The only control-plane host would take the API too."""
    nodes = {pod.node for pod in replicas}
    return len(replicas) > 1 and len(nodes) == 1 and nodes not in ({""}, set(control_plane_nodes))


def could_move(replica: Pod, nodes: Iterable[Node]) -> bool:
    others = (node for node in nodes if node.name != replica.node and node.ready and not node.cordoned)
    return any(Bin(node.name, node.labels, node.taints, None).accepts(replica) for node in others)
