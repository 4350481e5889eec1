"""All that one task of the cluster playbook tells a later one. See _run/state.py for why it is kept in files."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .._agent.control_plane.request import MemberRequest
from .._agent.model import Observation
from .._cluster.lock import Holder
from .._host.built import BuiltCluster
from .._pool.model import PoolRecord
from .._pool.planning.patching import ExtraWork
from .._run.state import Parts, StateFile
from .._values import Version
from .config.adoption import Inspection
from .config.kubeadm_config import KubeadmConfig
from .config.spec import ClusterSpec
from .hosts.work import HostWork
from .recovery.backups import BackupArchive
from .rounds.roster import Candidate, Roster
from .rounds.stages import Stage

Playbook = Literal["cluster", "site", "reconcile", "backup", "restore", "status", "patch", "roll"]


@dataclass(frozen=True)
class Declaration:
    """Read once, by the first task."""

    playbook: Playbook
    spec: ClusterSpec
    #: In the inventory's order.
    candidates: list[str]
    #: The hosts of the inventory that were members, and that `machines` now leaves out.
    former: list[str]
    #: The other hosts that may be the cluster's nodes. Only a restore and `state: absent` look at them.
    nodes: list[str]
    #: Every host, and those that --limit leaves.
    inventory: list[str]
    visible: list[str]
    kubeconfig: Path
    backups: Path
    #: The connection options that name the cluster.
    cluster: dict[str, Any]
    holder: Holder
    force_unlock: bool = False
    ignore_windows: bool = False
    #: muster_confirm names the cluster.
    confirmed: bool = False
    #: The pools follow in this run.
    with_pools: bool = False
    audit_policy: str | None = None
    oidc_ca: str | None = None
    hook_files: dict[str, str] = field(default_factory=dict)
    #: When the cluster that the kubeconfig leads to was last restored. 0 if it never was, or does not answer.
    restored: int = 0
    #: Those of `former` and `nodes` that no `machines` names. The run does not insist on reaching them.
    undeclared: list[str] = field(default_factory=list)
    #: What a restore brings back.
    archive: BackupArchive | None = None
    extra_work: ExtraWork = field(default_factory=ExtraWork)
    #: The candidates for which muster_maintenance is set.
    in_maintenance: list[str] = field(default_factory=list)

    def saves_the_kubeconfig(self, check_mode: bool) -> bool:
        return not check_mode and self.playbook != "status"


@dataclass(frozen=True)
class Design:
    """The control plane as it is to be after this round."""

    roster: Roster
    stage: Stage
    built: BuiltCluster
    fixed: dict[str, Any]
    #: As declared, at the lead's release.
    kubeadm: KubeadmConfig
    #: None for a cluster that has no keys yet.
    ca: str | None
    #: The controller can reach its API.
    answers: bool = False
    #: The releases that an upgrade has still to go through.
    releases: list[Version] = field(default_factory=list)
    #: What later rounds will do, and what has to wait, for the plan.
    later: list[str] = field(default_factory=list)
    #: Another round follows this one.
    more: bool = False
    #: How far the phases have come with each member.
    record: PoolRecord | None = None
    #: For the hosts' records.
    generation: int = 0
    adopted: dict[str, Any] = field(default_factory=dict, repr=False)
    restored: int = 0
    #: The run's patch or roll, with the time at which it began.
    extra_work: ExtraWork = field(default_factory=ExtraWork)

    @property
    def addresses(self) -> dict[str, str]:
        """Of the members, and of the hosts that join."""
        hosts = dict.fromkeys((*self.roster.members, *self.stage.joining))
        return {host: self.built.servers.get(host) or self.roster.addresses[host] for host in hosts}

    @property
    def leaving(self) -> str | None:
        move = self.stage.move
        return move.hosts[0] if move and move.verb == "remove" else None

    @property
    def planned_hosts(self) -> list[str]:
        """Those that get a HostWork."""
        return [host for host in self.addresses if host not in (*self.roster.down, self.leaving)]

    def request(self, step: str, declaration: Declaration, host: Candidate, **arguments: Any) -> MemberRequest:
        return MemberRequest(
            step=step,
            holder=str(declaration.holder),
            cluster=self.built.name,
            address=self.addresses.get(host.host) or (host.membership["address"] if host.membership else ""),
            node_name=host.facts.node_name if host.facts else "",
            endpoint=host.runtime,
            members=self.addresses,
            generation=self.generation,
            fixed=self.fixed,
            adopted=self.adopted,
            restored=self.restored,
            arguments=arguments,
        )


@dataclass
class Round:
    """A look at the hosts, a plan, and its work."""

    #: In place of a design: what these hosts are to be asked before one can be made.
    errand: Literal["", "inspect", "connect"] = ""
    errand_hosts: list[str] = field(default_factory=list)
    #: The hosts to lock, to adopt, to make blank, and to take a backup from.
    locked: list[str] = field(default_factory=list)
    adopting: list[str] = field(default_factory=list)
    blanking: list[str] = field(default_factory=list)
    backup_host: str = ""
    #: The hosts whose records get the members and the settings as they are now.
    outdated: list[str] = field(default_factory=list)
    removes_kubeconfig: bool = False
    holds_lease: bool = False
    #: What the cluster keeps of its own configuration is out of date, or the kubeconfig is missing.
    publishes: bool = False
    publishes_kubelet_config: bool = False
    #: kubeadm is to bring an adopted cluster's CoreDNS along, at the end of an upgrade.
    upgrades_dns: bool = False
    #: A host has failed, so the others, whose turn comes later in the same task, must be left alone.
    stopped: bool = False
    #: Every part of the plan is done.
    passed: bool = False


@dataclass
class ClusterProgress:
    """What holds for the whole run."""

    #: The cluster's API can be used by this run's later plays. Only --check on blank machines goes on without it.
    usable: bool = False
    #: The cluster is declared absent, so this run's later plays have nothing to do.
    gone: bool = False
    #: What each round has planned.
    plans: list[list[str]] = field(default_factory=list)
    #: The last round changed no host, so the next looks only at hosts that have had no look.
    keeps_facts: bool = False
    #: These are done once in a run.
    connected: bool = False
    found_the_way: bool = False
    backed_up: bool = False
    tried_upgrade: bool = False
    rewritten: bool = False
    renewed: set[str] = field(default_factory=set)
    #: What this run's adoption has found, and whether that has begun.
    adopted: dict[str, Any] = field(default_factory=dict)
    adopts: bool = False
    #: The archive's etcd is running.
    restored: bool = False
    #: Why a host cannot leave until the pools have run.
    obstacle: str = ""
    #: Why a timer's run could not see to the control plane. It goes on to the pools, and fails at its end.
    failure: str = ""
    #: The DNS servers that new nodes must reach, by address: a pod's node, or "" for the Service.
    dns_servers: dict[str, str] = field(default_factory=dict)
    #: The node of each host that has yet to show that.
    unproven: dict[str, str] = field(default_factory=dict)


class ClusterState:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.declaration: StateFile[Declaration] = StateFile(directory / "declaration")
        self.progress: StateFile[ClusterProgress] = StateFile(directory / "progress")
        #: The hosts of each play, by the names that the playbooks use.
        self.plays: Parts[list[str]] = Parts(directory / "plays")
        #: By host.
        self.candidates: Parts[Candidate] = Parts(directory / "candidates")
        self.problems: Parts[list[str]] = Parts(directory / "problems")
        #: What must still be true of a host when it is locked.
        self.as_seen: Parts[list[Any]] = Parts(directory / "as-seen")
        self.inspections: Parts[Inspection] = Parts(directory / "inspections")
        #: What a run that writes nothing uses in place of the user's kubeconfig, encrypted.
        self.unsaved_kubeconfig: StateFile[bytes] = StateFile(directory / "kubeconfig")

        self._round = here = directory / "round"
        self.round: StateFile[Round] = StateFile(here / "round")
        #: Missing when the control plane is left alone.
        self.design: StateFile[Design] = StateFile(here / "design")
        self.work: Parts[HostWork] = Parts(here / "work")
        #: How each host was before the latest turn.
        self.health: Parts[Observation | None] = Parts(here / "health")
        #: The keys that the control-plane hosts share, encrypted.
        self.keys: StateFile[bytes] = StateFile(here / "keys")
        #: The images of the static pods at each release of an upgrade.
        self.images: StateFile[list[list[str]]] = StateFile(here / "images")
        #: kube-proxy's and CoreDNS's manifests, as kubeadm prints them.
        self.manifests: StateFile[dict[str, str]] = StateFile(here / "manifests")

    def declare(self, declaration: Declaration) -> None:
        self.declaration.write(declaration)
        visible, first = set(declaration.visible), declaration.visible[:1]
        members = [host for host in (*declaration.candidates, *declaration.former) if host in visible]
        everyone = [*members, *(host for host in declaration.nodes if host in visible)]
        self.plays["controller"], self.plays["everyone"] = first, everyone or first
        self.plays["candidates"] = (members if declaration.spec.present else everyone) or first
        asks = declaration.playbook not in ("reconcile", "backup", "restore") and not declaration.kubeconfig.exists()
        self.plays["without_kubeconfig"] = members if asks else []

    @property
    def awaits_building(self) -> bool:
        """There is a muster_cluster, and this run, being a check, has no cluster to ask."""
        declared = self.declaration.exists() and self.declaration.read().playbook in ("cluster", "site")
        return declared and not self.progress.read().usable

    @property
    def is_gone(self) -> bool:
        return self.progress.exists() and self.progress.read().gone

    def begin_round(self) -> None:
        shutil.rmtree(self._round, ignore_errors=True)
        self.round.write(Round())

    def clear(self) -> None:
        """One ansible-playbook may import the playbooks more than once."""
        shutil.rmtree(self.directory, ignore_errors=True)
