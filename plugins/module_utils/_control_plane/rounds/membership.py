"""Decides the next change to the control plane's members: one at a time, and in the order that risks least."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ..._agent.control_plane import quorum
from ..._agent.control_plane.request import ETCD
from ..._pool.model import Member, Node
from ..._pool.volumes import LocalVolumes
from ..._values import listed
from ..config.spec import ClusterSpec
from .roster import Candidate, Roster, free_hosts, spares


@dataclass(frozen=True)
class Move:
    #: `prove` verifies a host that has joined, and `restart` is the first thing that healing tries.
    verb: Literal["join", "remove", "prove", "restart"]
    hosts: tuple[str, ...]
    reason: str
    #: It serves nobody, so nothing waits for it, and no window or hook holds it up.
    dead: bool = False
    #: It begins to take a working host away.
    needs_window: bool = False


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

    def _is_down(self, host: str) -> bool:
        return ETCD not in self._seat(host).up

    def _not_ready_for(self, host: str) -> float:
        node = self.nodes.get(host)
        return float("inf") if node is None else -1 if node.ready else self.now - node.since

    def _is_beyond_repair(self, host: str) -> bool:
        policy, member = self.spec.control_plane.policy, self.progress.get(host)
        tried = host in self.roster.down or bool(member and member.restarted)
        overdue = self._not_ready_for(host) >= policy.healing.replace_after
        is_spared = host in self.in_maintenance or bool(member and member.held)
        return policy.autohealing and self._is_down(host) and overdue and tried and not is_spared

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
            return self._is_down(host), bool(member and member.state == "retiring"), not candidate.serves, is_empty

        staying = sorted(wanted, key=cost)[: self.size]
        return [host for host in wanted if host in staying]

    @cached_property
    def leaving(self) -> list[str]:
        """Those that are down come first, and then the last to have joined."""
        going = [host for host in reversed(self.roster.members) if host not in self.kept]
        return sorted(going, key=lambda host: (not self._is_down(host), self.candidates[host].in_service))

    @property
    def _usable(self) -> list[Candidate]:
        """A spare in maintenance is no spare."""
        return [
            each for host, each in self.candidates.items() if host in self.roster.members or host not in self.set_aside
        ]

    @cached_property
    def arriving(self) -> list[str]:
        lacking, candidates = self.size - len(self.kept), self._usable
        if self.heals_only:
            return free_hosts(self.kept, candidates)[:lacking]
        return spares(self.spec, self.kept, candidates, lacking)

    def _why_leaving(self, host: str) -> str:
        return f"size is {self.size}" if self.candidates[host].wanted else "it is not among the machines"

    def urgent_move(self) -> Move | None:
        """What is broken or half done."""
        members, arriving = self.roster.members, self.arriving
        # etcd takes one learner at a time, and nothing else may happen while it has one.
        for host in (host for host in members if self._seat(host).learner):
            if host in self.roster.down or host in self.leaving:
                return Move("remove", (host,), "it never finished joining", dead=True)
            return Move("join", (host,), "it has not finished joining")
        for host in self.leaving:
            if self._is_down(host) or not (host in self.roster.down or self.candidates[host].in_service):
                return Move("remove", (host,), self._why_leaving(host), dead=True)
        for host in filter(self._is_beyond_repair, members):
            if free_hosts(members, self._usable):
                return Move("remove", (host,), "it is dead, and a spare takes its place", dead=True)
        for host, member in self.progress.items():
            if member.state == "retiring" and host not in members:
                return Move("remove", (host,), "an earlier run did not finish", dead=True)
        for host in self.roster.former:
            if self.candidates[host].has_data or host in self.roster.superseded or host not in arriving:
                return Move("remove", (host,), "it is no longer a member", dead=True)
        reachable = [self.candidates[host] for host in members if host not in self.roster.down]
        if unfinished := tuple(each.host for each in reachable if not each.in_service):
            return Move("join", unfinished, "it has not finished joining")
        # Two members are not left waiting for a check, since that is the one size which survives no failure at all.
        for each in reachable if len(members) % 2 or self.leaving or not arriving else ():
            if each.membership and each.membership["unproven"] and each.host not in self.leaving:
                return Move("prove", (each.host,), "it has joined")
        return self._restart(reachable)

    def _restart(self, reachable: Sequence[Candidate]) -> Move | None:
        """Any other run puts such a host right by its plan."""
        policy = self.spec.control_plane.policy
        for host in (each.host for each in reachable if self.heals_only and policy.autohealing):
            member = self.progress.get(host)
            is_spared = host in self.in_maintenance or bool(member and (member.restarted or member.phase))
            if self._not_ready_for(host) >= policy.healing.restart_after and not is_spared:
                return Move("restart", (host,), "its Node is not Ready", dead=True)
        return None

    def planned_move(self) -> Move | None:
        """A host that replaces a working one joins first, so that a bad spare costs nothing."""
        count, leaving, arriving = len(self.roster.members), self.leaving, self.arriving
        at_rest = count % 2 == 1
        if leaving and count > self.size:
            return Move("remove", (leaving[0],), self._why_leaving(leaving[0]), needs_window=at_rest)
        if leaving:
            return Move("join", (arriving[0],), f"it replaces {leaving[0]}", needs_window=at_rest)
        return Move("join", tuple(arriving), f"size is {self.size}") if arriving else None

    def objection(self, move: Move, address: str) -> str | None:
        """`address` is that of the move's first host."""
        seat = next((seat for seat in self.seats if seat.address == address), None)
        if move.verb == "remove" and seat and move.hosts[0] in self.roster.members:
            return quorum.objection(self.seats, self.alarms, "remove", address)
        if move.verb == "join" and not (seat and self.candidates[move.hosts[0]].has_data):
            # A host that has lost its data takes its own earlier life out first.
            return quorum.objection([each for each in self.seats if each != seat], self.alarms, "add", address)
        return None

    def why_they_must_stay(self) -> str:
        """Of the working hosts that are to leave."""
        working = [self.nodes[host].name for host in self.leaving if host in self.nodes and not self._is_down(host)]
        if self.spec.control_plane.policy.abandon_volumes:
            return ""
        return self.volumes.objection(working, "control_plane.abandon_volumes")

    def outlook(self) -> list[str]:
        """For the plan: all that is declared, of which each round does a part."""
        lines = [f"add {listed(self.arriving)}"] if self.arriving else []
        return [*lines, *(f"remove {host} ({self._why_leaving(host)})" for host in self.leaving)]


def stranded(proxies: Mapping[str, Sequence[str]], before: Sequence[str], after: Sequence[str]) -> list[str]:
    """The nodes whose proxy would lose a member, and then list no majority. `proxies` has the addresses by node."""
    going = set(before) - set(after)
    return sorted(
        node
        for node, addresses in proxies.items()
        if going & set(addresses) and len(set(addresses) & set(after)) < quorum.majority(len(after))
    )
