"""The one thing that the `vxlan` and `wireguard` networks need in the cluster: that nodes may see each other."""

from __future__ import annotations

from ..._clients.kubernetes import Cluster, Object, path

_NAME = "muster:pod-network"


def let_nodes_list_nodes(cluster: Cluster) -> None:
    """kube-proxy's token, which every node holds, may do that already."""
    objects: dict[str, Object] = {
        "clusterroles": {"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}]},
        "clusterrolebindings": {
            "roleRef": {"kind": "ClusterRole", "name": _NAME},
            "subjects": [{"kind": "Group", "name": "system:nodes"}],
        },
    }
    for resource, body in objects.items():
        if not cluster.find(path(resource, _NAME)):
            cluster.create(path(resource), {"metadata": {"name": _NAME}, **body})
