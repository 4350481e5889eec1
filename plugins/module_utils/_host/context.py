"""What is known about a host and its cluster when its plan is made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._agent.model import Facts
from .._cluster.built import BuiltCluster
from .._values import Version
from .containerd.spec import ContainerdSpec
from .kubelet.spec import KubeletSpec


@dataclass(frozen=True)
class ClusterView:
    """What the controller's own credentials show."""

    version: Version
    node: dict[str, Any] | None = None
    #: The cluster's shared KubeletConfiguration, with its DNS address.
    config: dict[str, Any] | None = None
    #: Read only for a host that has a firewall.
    node_addresses: list[str] = field(default_factory=list)
    pod_subnets: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ControlPlaneHost:
    """What the control_plane role adds to a node."""

    #: Stands in for the cluster's shared KubeletConfiguration, which cannot be read while no API server runs.
    kubelet_config: dict[str, Any]
    virtual_ip: str | None = None
    #: The addresses of a new cluster's workers, which have no Nodes yet.
    first_workers: list[str] = field(default_factory=list)
    #: The URL of muster_cluster.endpoint.
    endpoint: str | None = None


@dataclass(frozen=True)
class HostContext:
    spec: KubeletSpec
    containerd: ContainerdSpec
    facts: Facts = field(repr=False)
    now: float
    server: str | None = None
    ca: str | None = field(default=None, repr=False)
    cluster: ClusterView | None = None
    #: A pool is running the role, as opposed to having done so once.
    by_pool: bool = False
    #: Set in a cluster from muster_cluster.
    built: BuiltCluster | None = None
    control_plane: ControlPlaneHost | None = None
    #: During a rotation, the one of the CAs that must have issued the node's certificates.
    signer: str = field(default="", repr=False)

    @property
    def notes(self) -> dict[str, Any]:
        """What the last run recorded. Empty unless the kubelet is ours."""
        return self.facts.parts["kubelet"]["notes"] if "kubelet" in self.facts.parts else {}

    @property
    def node(self) -> dict[str, Any] | None:
        return self.cluster.node if self.cluster else self.facts.api.get("node")

    @property
    def installed_version(self) -> Version | None:
        written = self.notes.get("version") or (self.facts.foreign or {}).get("version")
        return Version.parse(written, "the installed kubelet's version") if written else None

    @property
    def server_version(self) -> Version | None:
        if self.cluster:
            return self.cluster.version
        return Version.parse(self.facts.api["version"], "the API server") if "version" in self.facts.api else None

    @property
    def may_take_over(self) -> bool:
        """What an earlier takeover left on a spare needs no second permission."""
        return self.spec.takeover or (self.facts.taken_over and not self.notes and not self.facts.foreign)
