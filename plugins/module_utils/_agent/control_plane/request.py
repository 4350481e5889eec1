"""What the controller asks of a control-plane host. It crosses the connection as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

#: The static pods, in the order in which they start.
ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER = COMPONENTS = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
)


@dataclass(frozen=True)
class MemberRequest:
    #: One of the names in steps.py.
    step: str
    #: The run, which must hold this host's lock for any step that changes it.
    holder: str = ""
    cluster: str = ""
    address: str = ""
    node_name: str = ""
    #: The container runtime's.
    endpoint: str = ""
    #: This and the next four are for the host's record. `Membership` says what they mean.
    members: dict[str, str] = field(default_factory=dict)
    generation: int = 0
    fixed: dict[str, Any] = field(default_factory=dict)
    adopted: dict[str, Any] = field(default_factory=dict)
    restored: int = 0
    #: kubeadm's configuration, by kind.
    documents: dict[str, Any] = field(default_factory=dict)
    #: The files that the API server's flags name, by path.
    files: dict[str, str] = field(default_factory=dict)
    #: A HostChange, for the node's own services. It also brings kubeadm.
    change: dict[str, Any] = field(default_factory=dict)
    #: The digest of kubeadm, if the change brings it.
    kubeadm: str | None = None
    #: What this step alone needs.
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)
