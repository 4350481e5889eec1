"""What the user asks of a run. The first task reads it, and nothing changes it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._pool.planning.patching import ExtraWork, Kind
from .._values import Version
from .config.spec import ClusterSpec


@dataclass(frozen=True)
class Scope:
    """What a playbook may do."""

    #: For messages.
    name: str
    #: It may adopt or remove the cluster, and applies the add-ons.
    builds: bool = False
    #: The pools and the jobs follow.
    with_pools: bool = False
    #: It also runs where there is no muster_cluster.
    is_optional: bool = False
    #: A timer runs it, from an inventory that may be stale. It applies no edit, and takes no working host away.
    heals_only: bool = False
    shows_only: bool = False
    backs_up_only: bool = False
    restores: bool = False
    rotates: bool = False
    extra_work: Kind = ""

    @property
    def changes_hosts(self) -> bool:
        return not (self.shows_only or self.backs_up_only)


SCOPES = {
    scope.name: scope
    for scope in (
        Scope("cluster", builds=True),
        Scope("pools"),
        Scope("site", builds=True, with_pools=True, is_optional=True),
        Scope("reconcile", heals_only=True, is_optional=True),
        Scope("status", shows_only=True, is_optional=True),
        Scope("backup", backs_up_only=True),
        Scope("restore", restores=True),
        Scope("rotate", rotates=True),
        Scope("patch", extra_work="patch", is_optional=True),
        Scope("roll", extra_work="roll", is_optional=True),
    )
}


@dataclass(frozen=True)
class BackupArchive:
    """A backup that is whole. Most fields are those of its index."""

    #: As the user knows it.
    path: Path
    cluster: str
    #: The digest of the CA's file, its text, and its lineage.
    ca: str
    ca_text: str = field(repr=False)
    trusts: frozenset[str] = field(repr=False)
    time: int
    release: Version
    #: The tag of its image.
    etcd_version: str
    revision: int
    members: dict[str, str]
    nodes: list[str]
    fixed: dict[str, Any]
    adopted: dict[str, Any] = field(repr=False)
    kubeadm: dict[str, Any] = field(repr=False)
    snapshot_digest: str
    #: The number of the last rotation before it.
    rotation: int = 0
    #: The names of its CAs.
    authorities: tuple[str, ...] = ()
    #: Where it can be read in clear.
    file: Path = Path()


@dataclass(frozen=True)
class Declaration:
    scope: Scope
    spec: ClusterSpec
    #: In the inventory's order.
    candidates: list[str]
    #: Every host, and those that --limit leaves.
    inventory: list[str]
    visible: list[str]
    kubeconfig: Path
    backups: Path
    #: The folder of the users' kubeconfigs.
    users: Path = Path()
    #: The connection options that name the cluster.
    cluster: dict[str, Any] = field(default_factory=dict)
    #: The pools' machines. Only a restore, a rotation and `state: absent` ask for them.
    pooled: list[str] = field(default_factory=list)
    has_pools: bool = False
    check_mode: bool = False
    force_unlock: bool = False
    ignore_windows: bool = False
    #: muster_confirm names the cluster.
    confirmed: bool = False
    audit_policy: str | None = None
    oidc_ca: str | None = None
    hook_files: dict[str, str] = field(default_factory=dict)
    #: The task file of backup.copy.
    copy_tasks: str = ""
    #: What muster_rotate names, and muster_rotate_pause.
    rotates: list[str] = field(default_factory=list)
    pauses: bool = False
    #: What a restore brings back. If the hosts must first be asked for it, what muster_backup says stands in.
    wanted_backup: str = ""
    archive: BackupArchive | None = None
    extra_work: ExtraWork = field(default_factory=ExtraWork)
    #: The candidates for which muster_maintenance is set.
    in_maintenance: list[str] = field(default_factory=list)

    @property
    def saves_the_kubeconfig(self) -> bool:
        return not (self.check_mode or self.scope.shows_only)

    @property
    def reaches_the_workers(self) -> bool:
        return self.scope.restores or self.scope.rotates or not self.spec.present
