"""All that one task of the cluster playbook tells a later one. See _run/state.py for why it is kept in files."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._agent.control_plane.request import MemberRequest
from .._cluster.lock import Holder
from .._host.built import BuiltCluster
from .._run.state import Part, Parts
from .kubeadm_config import KubeadmConfig
from .roster import Candidate, Roster
from .spec import ClusterSpec
from .work import HostWork


@dataclass(frozen=True)
class Declaration:
    """Read once, by the first task."""

    spec: ClusterSpec
    #: In the inventory's order.
    candidates: list[str]
    #: The hosts that --limit leaves.
    visible: list[str]
    kubeconfig: Path
    #: The connection options that name the cluster.
    cluster: dict[str, Any]
    holder: Holder
    force_unlock: bool
    #: The pools follow in this run.
    with_pools: bool
    audit_policy: str | None
    oidc_ca: str | None


@dataclass(frozen=True)
class Design:
    """The control plane as it is to be."""

    roster: Roster
    built: BuiltCluster
    fixed: dict[str, Any]
    kubeadm: KubeadmConfig
    #: None for a cluster that has no keys yet.
    ca: str | None
    #: The controller can reach its API.
    answers: bool
    #: Whether each member's API server is ready.
    serving: dict[str, bool]

    @property
    def addresses(self) -> dict[str, str]:
        return {host: self.built.servers[host] for host in self.roster.members}

    def request(self, step: str, declaration: Declaration, work: HostWork, **more: Any) -> MemberRequest:
        return MemberRequest(
            step=step,
            holder=str(declaration.holder),
            cluster=self.built.name,
            address=self.built.servers[work.host],
            node_name=work.context.facts.node_name,
            members=self.addresses,
            fixed=self.fixed,
            documents=work.documents,
            files=self.kubeadm.files,
            **more,
        )


@dataclass
class Progress:
    #: The cluster's API can be used by this run's later plays. Only --check on blank machines goes on without it.
    usable: bool = False
    #: What the cluster keeps of its own configuration is out of date, or the kubeconfig is missing.
    publishes: bool = False
    #: A host has failed, so the others, whose turn comes later in the same task, must be left alone.
    stopped: bool = False
    #: The DNS servers that new nodes must reach, by address: a pod's node, or "" for the Service.
    dns_servers: dict[str, str] = field(default_factory=dict)
    #: The node of each host that has yet to show that.
    unproven: dict[str, str] = field(default_factory=dict)


class ClusterState:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.declaration: Part[Declaration] = Part(directory / "declaration")
        #: Missing when the control plane is left alone.
        self.design: Part[Design] = Part(directory / "design")
        self.progress: Part[Progress] = Part(directory / "progress")
        #: The hosts of each play: "controller", "candidates" and "unproven".
        self.plays: Parts[list[str]] = Parts(directory / "plays")
        #: By host.
        self.candidates: Parts[Candidate] = Parts(directory / "candidates")
        self.problems: Parts[list[str]] = Parts(directory / "problems")
        self.work: Parts[HostWork] = Parts(directory / "work")
        #: The keys that the control-plane hosts share, encrypted.
        self.keys: Part[bytes] = Part(directory / "keys")
        #: kube-proxy's and CoreDNS's manifests, as kubeadm prints them.
        self.manifests: Part[dict[str, str]] = Part(directory / "manifests")

    @property
    def awaits_building(self) -> bool:
        """There is a muster_cluster, and this run, being a check, has no cluster to ask."""
        return self.progress.exists() and not self.progress.read().usable

    def clear(self) -> None:
        """One ansible-playbook may import the playbooks more than once."""
        shutil.rmtree(self.directory, ignore_errors=True)
