"""All that one task of the cluster playbook tells a later one. See _run/state.py for why it is kept in files."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._agent.checks.paths import PathRequest
from ..._clients.kubernetes import Foreseen
from ..._cluster.built import BuiltCluster
from ..._cluster.lock import Holder
from ..._reports import Part
from ..._run.state import Parts, StateFile
from ..declaration import Declaration
from ..operations.base import Operation
from ..planning.plan import Plan
from ..planning.steps import Step
from ..snapshot import Candidate, Snapshot
from .host_plan import HostWork


@dataclass
class Progress:
    """What holds for the whole run."""

    holder: Holder
    #: The hosts of each play, by the names that the playbooks use.
    plays: dict[str, list[str]] = field(default_factory=dict)
    #: The hosts of the inventory that were members, and that `machines` now leaves out.
    former: list[str] = field(default_factory=list)
    #: The other hosts that may be the cluster's nodes, if the run needs those.
    workers: list[str] = field(default_factory=list)
    #: As in Snapshot.
    reached: BuiltCluster | None = None
    done: list[Step] = field(default_factory=list)
    #: Under --check, what the last plan would have left. It stands in for a look at the hosts.
    projected: Snapshot | None = None
    #: No host has changed since it was looked at.
    keeps_facts: bool = False
    #: The API has been asked, by the best route to it.
    has_api: bool = False
    #: What each round has planned.
    plans: list[list[str]] = field(default_factory=list)
    goes_on: bool = False
    #: Why a host cannot leave until the pools have run.
    obstacle: str = ""
    #: Why the control plane is not well, where that is no reason to stop. The run goes on to the pools, and then fails.
    failure: str = ""
    #: The pools are to run next, in a playbook that otherwise leaves them alone.
    calls_for_the_pools: bool = False
    #: The users that are no longer declared have been revoked.
    has_revoked: bool = False
    #: The last backup that this run has taken.
    backup: str = ""
    #: The node of each host that has yet to pass the checks.
    unproven: dict[str, str] = field(default_factory=dict)


@dataclass
class Round:
    operation: Operation
    #: Empty until it is to be carried out.
    plan: Plan = field(default_factory=Plan)
    #: The number of the step that is in the table of phases.
    turn: int = 0
    holds_lease: bool = False
    passed: bool = False


class ClusterState:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.declaration: StateFile[Declaration] = StateFile(directory / "declaration")
        self.progress: StateFile[Progress] = StateFile(directory / "progress")
        #: By host: the latest look at it.
        self.hosts: Parts[Candidate] = Parts(directory / "hosts")
        #: By host, before a first build: the pools' machines, the paths that each host tries, and what it has heard.
        self.first_workers: Parts[Candidate] = Parts(directory / "first-workers")
        self.paths: Parts[PathRequest] = Parts(directory / "paths")
        self.heard: Parts[dict[str, Any]] = Parts(directory / "heard")
        #: For a restore: the names of each host's own snapshots, and the archive in clear if it is not so elsewhere.
        self.snapshots: Parts[list[str]] = Parts(directory / "snapshots")
        self.archive = directory / "backup.tar.gz"
        #: What a run that writes nothing uses in place of the user's kubeconfig, encrypted.
        self.unsaved_kubeconfig: StateFile[bytes] = StateFile(directory / "kubeconfig")
        #: For the status: how the control plane's parts are.
        self.parts: StateFile[list[Part]] = StateFile(directory / "parts")
        #: Under --check: the cluster as the pools would find it.
        self.foreseen: StateFile[Foreseen] = StateFile(directory / "foreseen")
        #: By host: what --check --diff is to show of its files.
        self.diffs: Parts[list[dict[str, str]]] = Parts(directory / "round" / "diffs")
        self.round: StateFile[Round] = StateFile(directory / "round" / "round")
        self.work: Parts[HostWork] = Parts(directory / "round" / "work")
        #: The keys that the control-plane hosts share, encrypted.
        self.keys: StateFile[bytes] = StateFile(directory / "round" / "keys")

    def seen(self, host: str) -> Candidate:
        return self.hosts.get(host) or Candidate(host)

    @property
    def awaits_building(self) -> bool:
        """There is a muster_cluster, and this run, being a check, has no cluster to ask."""
        return self.round.exists() and self.declaration.read().check_mode and not self.progress.read().has_api

    @property
    def is_gone(self) -> bool:
        """The cluster is declared absent, so this run's later plays have nothing to do."""
        return self.round.exists() and not self.declaration.read().spec.present

    def begin_round(self) -> None:
        shutil.rmtree(self.directory / "round", ignore_errors=True)

    def clear(self) -> None:
        """One ansible-playbook may import the playbooks more than once."""
        shutil.rmtree(self.directory, ignore_errors=True)
