"""The steps that operations are made of. Each is one task of the playbook, or one pass through the table of phases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args

from ..._host.authorities import Authorities
from ..._pool.model import Step as NodeStep

#: A restore visits the workers in plays of their own, so that they cost its other steps no time.
Play = Literal["workers_first", "control_plane", "workers_after", "last"]
PLAYS = get_args(Play)


@dataclass(frozen=True)
class Note:
    """What a plan says beside its steps."""

    text: str
    is_warning: bool = False
    #: It tells of work that must wait for a later run.
    waits: bool = False


@dataclass(frozen=True)
class Step:
    #: They take it side by side. A step for no host is left out.
    hosts: Sequence[str] = ()
    #: What the plan says of it.
    lines: Sequence[str] = ()
    title: ClassVar[str] = ""
    play: ClassVar[Play] = "control_plane"
    #: A run takes it only once.
    once: ClassVar[bool] = False


class OnController(Step):
    """It contacts no host."""


class Lock(Step):
    title = "Lock the hosts against other runs"


@dataclass(frozen=True)
class SaveRecords(Step):
    title = "Note the members and their settings on the hosts"
    fixed: Mapping[str, Any] = field(default_factory=dict)


class InspectHosts(Step):
    title = "Read the configuration that kubeadm has left"


class FetchCredential(Step):
    title = "Fetch an administrator's kubeconfig"


@dataclass(frozen=True)
class BackUp(Step):
    title, once = "Take a backup, and check that it can be restored", True
    before_a_change: bool = True


class BackUpAgain(BackUp):
    once = False


class CopyBackup(OnController):
    """The user's own tasks."""

    title = "Send the backup elsewhere"


class TryUpgrade(Step):
    title, once = "Bring the upgrade's images, and try the servers' flags on them", True


@dataclass(frozen=True)
class BeginUpgrade(OnController):
    title, once = "Tell the pools that an upgrade is under way", True
    entries: Mapping[str, str] = field(default_factory=dict)


class AdoptHosts(Step):
    title = "Adopt the hosts that kubeadm made"


class InstallPackages(Step):
    title = "Install the packages that the hosts lack"


class ShareKeys(Step):
    title = "Make the cluster's keys, or fetch them for other hosts"


@dataclass(frozen=True)
class Prepare(Step):
    title = "Give new hosts their certificates, containerd, images and kubelet"
    restoring: bool = False


class Repair(Prepare):
    title = "Renew the certificates that are due, and start the kubelets and etcd"


class CreateEtcd(Step):
    title = "Start etcd, in a new cluster"


class JoinEtcd(Step):
    title = "Add a new host to etcd"


@dataclass(frozen=True)
class StartServers(Step):
    title = "Start the API server, the controller manager and the scheduler on new hosts"
    joins_etcd_first: str = ""


class CheckHealth(Step):
    title = "Ask each member how it is"


class AwaitHealth(Step):
    title = "Wait for the static pods that are not healthy"


@dataclass(frozen=True)
class Turn(Step):
    """A change that the table of phases verifies, and then confirms or undoes."""

    title = "Take a change through the phases"
    #: With no node there is nothing to drain, and no hook or window.
    step: NodeStep = field(default_factory=lambda: NodeStep("", "update", "", "", "", ""))
    #: It may take the host down, so the quorum is checked first.
    takes_down: bool = False
    #: For a host with no API: whether a test pod can be expected to start.
    starts_a_pod: bool = False
    #: Once is enough for a round, since all hosts get the same flags.
    checks_the_controllers: bool = False
    renews: bool = False
    restarts: Sequence[str] = ()
    #: The host that does the work for one that cannot.
    stand_in: str = ""


@dataclass(frozen=True)
class Share(Turn):
    """A change to what the cluster shares: kubeadm's stored configuration, kube-proxy and CoreDNS."""

    addons: Sequence[str] = ()
    kubelet_config: bool = False
    #: kubeadm is to bring an adopted cluster's CoreDNS along, at the end of an upgrade.
    upgrades_dns: bool = False
    #: For the cluster's record. None in the middle of an upgrade, which leaves that and the add-ons as they are.
    entries: Mapping[str, str] | None = None
    #: For --diff.
    diffs: Sequence[Mapping[str, str]] = ()


@dataclass(frozen=True)
class Register(OnController):
    title = "Label the Nodes, and approve their serving certificates"
    members: Sequence[str] = ()


class RewriteAll(OnController):
    title = "Write each Secret back as it is"


class PointWorkers(Step):
    title, play = "Take the lost hosts out of each node's proxy", "workers_first"


class ReadKeys(Step):
    title = "Read the cluster's keys from the backup"


class Stop(Step):
    title = "Stop the control plane, and keep etcd's data aside"


class RestoreEtcd(Step):
    title = "Start etcd from the backup"


class CorrectRecords(OnController):
    title = "Make the restored records agree with the hosts"


class RestartWorkers(Step):
    title, play = "Restart the container runtime and the kubelet", "workers_after"


class EndRestore(Step):
    title, play = "Note on each host that the restore is whole", "last"


class Blank(Step):
    title = "Make the hosts blank"


class RemoveKubeconfig(OnController):
    title = "Remove the kubeconfig"


class MakeKeys(Step):
    title = "Make the new keys, or fetch those of the unfinished rotation"


@dataclass(frozen=True)
class PublishAuthorities(OnController):
    title = "Tell the nodes which CAs to trust"
    authorities: Authorities = field(default_factory=Authorities)


class RenewClients(OnController):
    title = "Issue new tokens, and restart the pods that use the API"


class NoteMoved(OnController):
    title = "Note that the cluster's clients have the new keys"


class ForgetOldAuthorities(OnController):
    title = "Take the old CAs out of what the cluster hands out"


class EndRotation(Step):
    title = "Forget the old keys"


class Compact(Step):
    title = "Compact etcd"


@dataclass(frozen=True)
class Defragment(Step):
    title = "Defragment a member of etcd"
    checks_the_quorum: bool = True


@dataclass(frozen=True)
class RaiseQuota(Step):
    title = "Restart etcd with a larger quota"
    quota: int = 0


class SetDataAside(Step):
    title = "Stop the corrupt member, and keep its data aside"


@dataclass(frozen=True)
class Disarm(Step):
    title = "Lift etcd's alarm"
    alarm: str = ""
    #: That each member's database must be within.
    quota: int = 0
