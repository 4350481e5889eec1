"""An operation is what one round of a run does. The next round looks at the hosts again, as a rerun would."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from ..._errors import MusterError
from ..._host.reading import Problems
from ..._pool.model import Member, PoolRecord
from ..._values import Version, listed
from ..config.kubeadm_config import Encryption
from ..planning import preflight
from ..planning.changes import Change
from ..planning.control_plane import IN_SERVICE, ControlPlane
from ..planning.stages import Stage
from ..planning.steps import BackUp, Note, Step
from ..snapshot import Candidate

#: By host.
Changes = Mapping[str, Change]
Steps = Iterator["Step | Note"]


@dataclass(frozen=True)
class Target:
    """What an operation brings the hosts to."""

    #: They take the declared configuration. Otherwise each keeps what has come up on it, and new ones copy the lead's.
    edits: bool = False
    #: None leaves each with its own.
    release: Version | None = None
    etcd_tag: str | None = None
    encryption: Encryption | None = None
    #: The kubelets follow the static pods' release.
    upgrades_kubelets: bool = False
    #: The certificates that are due are renewed.
    renews: bool = False
    #: The stage of the rotation that they go on to.
    rotation: Stage = Stage.BEGUN


@dataclass(frozen=True)
class Operation:
    cluster: ControlPlane = field(repr=False)
    #: As in "the control plane must ...".
    title: str = ""
    target: Target = Target()
    joining: Sequence[str] = ()
    leaving: str = ""
    needs_window: bool = False
    #: A member that missed it could not work with the others.
    needs_everyone: bool = False
    #: No other round follows.
    is_last: bool = False
    #: Each member gets a Change, and is locked.
    plans_hosts: ClassVar[bool] = True
    #: It also runs in check mode.
    is_read_only: ClassVar[bool] = False

    def steps(self, changes: Changes) -> Steps:
        yield from ()

    def refuse_unsafe(self) -> None:
        cluster = self.cluster
        staying = {host: address for host, address in self.addresses.items() if host != self.leaving}
        if staying and (problems := preflight.problems(cluster.spec, [cluster.hosts[h] for h in staying], staying)):
            raise Problems(problems)
        if self.needs_everyone:
            refuse_while_down(cluster, self.title)

    def changes_node(self, host: Candidate) -> bool:
        """Most operations leave a working kubelet alone, so that its node is drained once, at the end."""
        return not host.in_service or (self.target.edits and not (host.facts and host.facts.healthy))

    @property
    def calls_for_the_pools(self) -> bool:
        """In a playbook that otherwise leaves them alone."""
        return False

    @property
    def obstacle(self) -> str:
        """Why the control plane can go no further until the pools have run."""
        cluster = self.cluster
        return cluster.obstacle if self.is_last and cluster.has_api and not cluster.declared.scope.extra_work else ""

    @property
    def releases(self) -> list[Version]:
        """Those of an upgrade that this is a part of, or comes before."""
        return self.cluster.releases if self.cluster.has_api and not self.is_last else []

    @property
    def leaves_unproven(self) -> bool:
        """Its new hosts are to take a turn of their own. Those of a build need one only for the hooks."""
        return self.cluster.has_api or bool(self.cluster.policy.hooks)

    @cached_property
    def addresses(self) -> dict[str, str]:
        """Of the members, and of the hosts that join."""
        hosts = dict.fromkeys((*self.cluster.roster.members, *self.joining) if self.plans_hosts else ())
        return {host: self.cluster.built.servers.get(host) or self.cluster.roster.addresses[host] for host in hosts}

    @property
    def planned_hosts(self) -> list[str]:
        return [host for host in self.addresses if host not in (*self.cluster.roster.down, self.leaving)]

    @property
    def lost_addresses(self) -> list[str]:
        return [address for host, address in self.addresses.items() if host not in self.planned_hosts]

    @property
    def locked_hosts(self) -> list[str]:
        hosts = dict.fromkeys((*self.planned_hosts, *filter(None, [self.leaving])))
        return [host for host in hosts if self.cluster.hosts[host].facts]

    @cached_property
    def record(self) -> PoolRecord:
        """For the table of phases. A member that had begun to leave, and is to stay after all, returns to service."""
        cluster, members = self.cluster, []
        for host in dict.fromkeys((*self.addresses, *filter(None, [self.leaving]), *cluster.phases)):
            member = cluster.phases.get(host) or Member(host.lower(), cluster.hosts[host].node_name, applied=IN_SERVICE)
            if host in self.addresses and host != self.leaving and member.state == "retiring":
                member = replace(member, state="active", phase="work", drained=True, failed="")
            if host in (*self.addresses, self.leaving) or member.state == "retiring":
                members.append(member)
        return PoolRecord(cluster.policy).with_members(members)

    def back_up(self, *, before_a_change: bool = True, kind: type[BackUp] = BackUp) -> BackUp:
        line = f"take a backup into {self.cluster.declared.backups}"
        return kind([self.cluster.roster.lead], [line], before_a_change)


def refuse_while_down(cluster: ControlPlane, title: str) -> None:
    if down := cluster.roster.down:
        raise MusterError(
            f"The control plane must {title}, which is not safe while {listed(down)} cannot be reached. Bring that "
            f"up, replace it, or undo the change. ({cluster.why_unseen(down)})"
        )
