"""What the controller tells a control-plane host with every request. It crosses the connection as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..model import HostChange

#: The static pods, in the order in which they start.
ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER = COMPONENTS = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
)
#: Each has one leader, which exits when its host's API server is away for ten seconds.
ELECTED = (CONTROLLER_MANAGER, SCHEDULER)


def validity_period_of(documents: Mapping[str, Any]) -> str:
    """How long a new certificate lasts, by kubeadm's configuration."""
    return str(documents.get("ClusterConfiguration", {}).get("certificateValidityPeriod") or "8760h")


@dataclass(frozen=True)
class Context:
    #: The run, which must hold this host's lock for any request that changes it.
    holder: str = ""
    address: str = ""
    node_name: str = ""
    #: The container runtime's.
    endpoint: str = ""
    #: This and the next five are for the host's record. `Membership` says what they mean.
    cluster: str = ""
    members: dict[str, str] = field(default_factory=dict)
    generation: int = 0
    fixed: dict[str, Any] = field(default_factory=dict)
    adopted: dict[str, Any] = field(default_factory=dict)
    restored: int = 0
    #: The user name in a kubeconfig that is issued for this controller.
    administrator: str = ""
    #: kubeadm's configuration, by kind.
    documents: dict[str, Any] = field(default_factory=dict)
    #: The files that the API server's flags name, by path.
    files: dict[str, str] = field(default_factory=dict)
    #: For the node's own services. It also brings kubeadm.
    change: HostChange = field(default_factory=HostChange)
    #: The digest of kubeadm, if the change brings it.
    kubeadm: str | None = None
