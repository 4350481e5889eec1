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
        Scope("patch", extra_work="patch", is_optional=True),
        Scope("roll", extra_work="roll", is_optional=True),
    )
}


@dataclass(frozen=True)
class BackupArchive:
    """A backup that is whole. Most fields are those of its index."""

    path: Path
    cluster: str
    #: The digest of the CA's file, its text, and the certificates in that.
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
    #: The connection options that name the cluster.
    cluster: dict[str, Any] = field(default_factory=dict)
    #: The pools' machines. Only a restore and `state: absent` ask for them.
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
    #: What a restore brings back.
    archive: BackupArchive | None = None
    extra_work: ExtraWork = field(default_factory=ExtraWork)
    #: The candidates for which muster_maintenance is set.
    in_maintenance: list[str] = field(default_factory=list)

    @property
    def saves_the_kubeconfig(self) -> bool:
        return not (self.check_mode or self.scope.shows_only)

    @property
    def reaches_the_workers(self) -> bool:
        return self.scope.restores or not self.spec.present
