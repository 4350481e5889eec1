"""Where the replicas of CoreDNS belong: on different nodes, and on control-plane hosts, which no pool takes away."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from ..._labels import CONTROL_PLANE_LABEL
from ..._pool.autoscaling.fit import Bin
from ..._pool.model import Node
from ..._pool.pods import Pod

_TERM = {"weight": 100, "preference": {"matchExpressions": [{"key": CONTROL_PLANE_LABEL, "operator": "Exists"}]}}
#: For kubeadm's Deployment, whose pods already prefer to be apart.
PATCH = {
    "spec": {
        "template": {
            "spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [_TERM]}}}
        }
    }
}


def are_crowded(replicas: Sequence[Pod], control_plane_nodes: Collection[str]) -> bool:
    """Whether one node's loss would take them all. The only control-plane host would take the API too."""
    nodes = {pod.node for pod in replicas}
    return len(replicas) > 1 and len(nodes) == 1 and nodes not in ({""}, set(control_plane_nodes))


def could_move(replica: Pod, nodes: Iterable[Node]) -> bool:
    others = (node for node in nodes if node.name != replica.node and node.ready and not node.cordoned)
    return any(Bin(node.name, node.labels, node.taints, None).accepts(replica) for node in others)
