"""The CAs that the nodes of a cluster from muster_cluster are to trust, once it has begun to rotate them.

They come from the cluster, so that a controller with an older kubeconfig can give no node an old CA back.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .._clients.kubernetes import Cluster, if_permitted, path
from .._labels import SYSTEM_NAMESPACE

#: A ConfigMap. Beside these, it has how far the rotation has come in the cluster.
RECORD = "rotation"


@dataclass(frozen=True)
class Authorities:
    #: PEM text.
    trusted: str = field(default="", repr=False)
    #: The one of those that must have issued a node's own certificates. Empty if any will do.
    signer: str = field(default="", repr=False)


def stored(cluster: Cluster) -> dict[str, str]:
    with if_permitted():
        return dict((cluster.find(path("configmaps", RECORD, namespace=SYSTEM_NAMESPACE)) or {}).get("data", {}))
    return {}


def of(entries: dict[str, str]) -> Authorities:
    return Authorities(entries.get("trusted", ""), entries.get("signer", ""))
