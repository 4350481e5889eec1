"""The CAs that the nodes of a cluster from muster_cluster are to trust, once it has begun to rotate them.

They come from the cluster, so that a controller with an older kubeconfig can give no node an old CA back.
"""

from __future__ import annotations

from dataclasses import dataclass, field

#: A ConfigMap. Beside these, it has how far the rotation has come in the cluster.
RECORD = "rotation"


@dataclass(frozen=True)
class Authorities:
    #: PEM text.
    trusted: str = field(default="", repr=False)
    #: The one of those that must have issued a node's own certificates. Empty if any will do.
    signer: str = field(default="", repr=False)


def of(entries: dict[str, str]) -> Authorities:
    return Authorities(entries.get("trusted", ""), entries.get("signer", ""))
