"""Which members stay, which leave, and which spares arrive."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..._agent.control_plane import quorum
from ..._agent.control_plane.context import ETCD
from ..._errors import MusterError
from ..._pool.model import Member, Node
from ..._pool.volumes import LocalVolumes
from ..config.spec import ClusterSpec
from ..snapshot import Candidate
from .roster import Roster, free_hosts, spares


@dataclass(frozen=True)
class Members:
    """The control plane while etcd has a quorum."""

    spec: ClusterSpec
    roster: Roster
    #: Every member is among them.
    candidates: Mapping[str, Candidate] = field(repr=False)
    #: By host: its Node, and how far the phases have come with it.
    nodes: Mapping[str, Node]
    progress: Mapping[str, Member]
    now: float
    #: A timer's run, whose inventory may be stale. It takes no working host away.
    heals_only: bool = False
    #: The hosts for which muster_maintenance is set.
    set_aside: Collection[str] = ()
    volumes: LocalVolumes = field(default_factory=LocalVolumes)

    @property
    def in_maintenance(self) -> list[str]:
        """Either is enough to keep healing away, whichever of the inventory and the record is behind."""
        recorded = [host for host, member in self.progress.items() if member.maintenance]
        return [host for host in self.roster.members if host in (*self.set_aside, *recorded)]

    @cached_property
    def seats(self) -> list[quorum.Seat]:
        ready = {address: self.candidates[host].ready for host, address in self.roster.addresses.items()}
        return quorum.seats(self.roster.etcd, ready)

    @property
    def alarms(self) -> list[str]:
        views = filter(None, (self.candidates[host].observation for host in self.roster.members))
        return sorted({alarm for view in views for alarm in view["alarms"]})

    def _seat(self, host: str) -> quorum.Seat:
        return next(seat for seat in self.seats if seat.address == self.roster.addresses[host])

    def is_down(self, host: str) -> bool:
        return ETCD not in self._seat(host).up

    def not_ready_for(self, host: str) -> float:
        node = self.nodes.get(host)
        return float("inf") if node is None else -1 if node.ready else self.now - node.since

    def is_to_be_replaced(self, host: str) -> bool:
        policy, member = self.spec.control_plane.policy, self.progress.get(host)
        tried = host in self.roster.down or bool(member and member.restarted)
        overdue = self.not_ready_for(host) >= policy.healing.replace_after
        is_spared = host in self.in_maintenance or bool(member and member.held)
        is_dead = self.is_down(host) and overdue and tried and not is_spared
        return policy.autohealing and is_dead and bool(free_hosts(self.roster.members, self._usable))

    @cached_property
    def size(self) -> int:
        """A timer's run goes by the hosts, and makes an even number of them odd again."""
        declared, count = self.spec.control_plane.size, len(self.roster.members)
        return (3 if count == 2 else max(count, min(declared, count | 1))) if self.heals_only else declared

    @cached_property
    def kept(self) -> list[str]:
        """Of too many, those go that have begun to, then the unwell, then the last to have joined with no volume."""
        wanted = [host for host in self.roster.members if self.candidates[host].wanted or self.heals_only]

        def cost(host: str) -> tuple[bool, ...]:
            member, candidate = self.progress.get(host), self.candidates[host]
            is_empty = not (member and member.node in self.volumes.holders)
            return self.is_down(host), bool(member and member.state == "retiring"), not candidate.serves, is_empty

        staying = sorted(wanted, key=cost)[: self.size]
        return [host for host in wanted if host in staying]

    @cached_property
    def leaving(self) -> list[str]:
        """Those that are down come first, and then the last to have joined."""
        going = [host for host in reversed(self.roster.members) if host not in self.kept]
        return sorted(going, key=lambda host: (not self.is_down(host), self.candidates[host].in_service))

    @property
    def _usable(self) -> list[Candidate]:
        """A spare in maintenance is no spare."""
        return [
            each for host, each in self.candidates.items() if host in self.roster.members or host not in self.set_aside
        ]

    @cached_property
    def arriving(self) -> list[str]:
        return free_hosts(self.kept, self._usable)[: self.size - len(self.kept)]

    def refuse_too_few(self) -> None:
        """No host is removed unless its replacement is there. A timer's run makes do with those that are."""
        if not self.heals_only:
            spares(self.spec, self.kept, self._usable, self.size - len(self.kept))

    @property
    def reachable(self) -> list[Candidate]:
        return [self.candidates[host] for host in self.roster.members if host not in self.roster.down]

    @property
    def learners(self) -> list[str]:
        return [host for host in self.roster.members if self._seat(host).learner]

    @property
    def is_at_rest(self) -> bool:
        """With an even number of members, a change has begun and must be finished."""
        return len(self.roster.members) % 2 == 1

    def why_leaving(self, host: str) -> str:
        return f"size is {self.size}" if self.candidates[host].wanted else "it is not among the machines"

    def refuse(self, action: quorum.Action, host: str, address: str) -> None:
        """Unless etcd can bear to add or remove the host."""
        seats = self.seats
        if action == "add" and self.candidates[host].has_data and host in self.roster.members:
            return
        if action == "add":
            # A host that has lost its data takes its own earlier life out first.
            seats = [each for each in seats if each.address != address]
        if objection := quorum.objection(seats, self.alarms, action, address):
            raise MusterError(
                f"The control plane cannot {action} {host} now, because {objection}. Nothing was changed. Bring it "
                "back to health, or take the dead hosts out of control_plane.machines; see docs/recovery.md."
            )

    def why_they_must_stay(self) -> str:
        """Of the working hosts that are to leave."""
        working = [self.nodes[host].name for host in self.leaving if host in self.nodes and not self.is_down(host)]
        if self.spec.control_plane.policy.abandon_volumes:
            return ""
        return self.volumes.objection(working, "control_plane.abandon_volumes")
