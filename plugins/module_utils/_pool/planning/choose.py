"""Which machines join a pool and which leave it. The order of the inventory never matters."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

from ..._errors import MusterError
from ..._labels import CONTROL_PLANE_LABEL, is_dns_name
from ..._values import listed
from ..model import Member, PoolRecord, World
from ..options.machines import PICKERS
from ..options.spec import PoolSpec
from .marks import already_on
from .on_demand import why_it_waits

HIDDEN = "hidden by --limit"


class _Tier(IntEnum):
    """The order in which spares are taken."""

    CHOSEN_BEFORE = auto()
    READY = auto()
    BLANK = auto()
    FREED = auto()
    OFF = auto()
    UNREACHABLE = auto()
    NOT_READY = auto()
    RETIRING = auto()


class TooFewMachines(MusterError):
    pass


@dataclass(frozen=True)
class Others:
    """What the other pools mean for this one."""

    #: The pool that holds each machine, by the machine's name and by its node's.
    claims: Mapping[str, str] = field(default_factory=dict)
    #: Machines that their pool retires before this one starts, and the names of their nodes.
    freed: frozenset[str] = frozenset()
    #: How many pools have each machine as a candidate.
    demand: Mapping[str, int] = field(default_factory=dict)


class Spares:
    """A pool's candidates that are not its members."""

    def __init__(self, record: PoolRecord, members: Sequence[Member], world: World, others: Others) -> None:
        self._spec, self._world, self._others = record.spec, world, others
        self._chosen = {member.machine for member in record.members.values() if member.state == "chosen"}
        self._retiring = {member.machine: member for member in members if member.state == "retiring"}
        self._power = record.power
        self._free: list[str] = []
        self._backoff = "" if world.scope.rolls else why_it_waits(record, world.now)
        #: Why machines cannot be used: the cause, and the machines that it holds for.
        self.passed_over: dict[str, list[str]] = defaultdict(list)
        #: The causes that nobody intended.
        self.faults: set[str] = set()
        inside = {member.machine for member in members if member.counts}
        # A created machine that has retired never comes back.
        inside |= set(self._retiring) if self._spec.on_demand else set()
        node_owners = {member.node: member.machine for member in members}
        for key in () if self._backoff else self._spec.by_key:
            if key in inside:
                continue
            cause = self._obstacle(key, node_owners)
            if cause:
                self.passed_over[cause].append(world.host(key).name)
            else:
                node_owners[world.host(key).node] = key
                self._free.append(key)

    def _obstacle(self, key: str, node_owners: Mapping[str, str]) -> str:
        spec, host = self._spec, self._world.host(key)
        holder = self._others.claims.get(key) or self._others.claims.get(host.node)
        if key not in spec.candidates:
            return "not of the pool's " + " and ".join(f"{t} {getattr(spec, t)}" for t in PICKERS if getattr(spec, t))
        if holder:
            return f"in pool '{holder}'"
        if host.access == "hidden":
            return HIDDEN
        if host.access == "missing":
            return "not in the inventory"
        if host.maintenance:
            return "in maintenance"
        if self._power.get(key) == "fenced":
            return "fenced, and not cleaned since"
        if node_owners.get(host.node, key) != key:
            return self._fault(f"under the same node name as {node_owners[host.node]}")
        if self._in_cluster(key):
            if CONTROL_PLANE_LABEL in self._world.nodes[host.node].labels:
                return "part of the control plane"
            if not spec.takeover:
                return "" if spec.adopt else "already in the cluster (set adopt or takeover)"
        if self._can_wake(key):
            return ""
        if host.access == "off":
            return self._fault("did not wake") if self._power.get(key) == "starting" else "switched off"
        if host.access == "unreachable":
            return host.why_unreachable if key in self._retiring else self._fault(host.why_unreachable)
        if host.problems and key not in self._others.freed:
            return self._fault(f"unfit ({' '.join(host.problems).rstrip('.')})")
        if not self._world.scope.visits_hosts and not is_dns_name(host.node):
            return self._fault("not a valid node name")
        return ""

    def _can_wake(self, key: str) -> bool:
        """One that is merely unreachable may never have been switched on."""
        is_down = self._world.host(key).access in ("off", "unreachable") and not self._in_cluster(key)
        return is_down and self._world.may_wake and "power_on" in self._spec.hooks and key not in self._retiring

    def asleep(self) -> tuple[str, ...]:
        return tuple(sorted(filter(self._can_wake, self._free), key=self._rank))

    def _rank(self, key: str) -> tuple[object, ...]:
        switched = list(self._power).index(key) if key in self._power else -1
        return (self._tier(key), switched, self._others.demand.get(key, 0), key)

    def _fault(self, cause: str) -> str:
        self.faults.add(cause)
        return cause

    def _in_cluster(self, key: str) -> bool:
        if key in self._retiring or key in self._others.freed:
            return False
        return self._world.host(key).node in self._world.nodes

    def _tier(self, key: str) -> _Tier:
        if key in self._retiring:
            return _Tier.RETIRING
        if self._in_cluster(key):
            return _Tier.READY if self._world.nodes[self._world.host(key).node].ready else _Tier.NOT_READY
        if self._can_wake(key):
            return _Tier.OFF if self._world.host(key).access == "off" else _Tier.UNREACHABLE
        if key in self._chosen:
            return _Tier.CHOSEN_BEFORE
        return _Tier.FREED if key in self._others.freed else _Tier.BLANK

    def take(self, count: int, beside: Iterable[Member], *, sound: bool = False, blank: bool = False) -> list[Member]:
        """Up to `count` new members, in the failure domains where those `beside` them are fewest."""
        if count <= 0:
            return []
        usable = [key for key in self._free if not sound or self._tier(key) < _Tier.NOT_READY]
        usable = [key for key in usable if not blank or not self._in_cluster(key)]
        usable.sort(key=self._rank)
        load = Counter(self._spec.machine(member.machine).domain for member in beside)
        crowding = {}
        for key in usable:
            load[self._spec.machine(key).domain] += 1
            crowding[key] = load[self._spec.machine(key).domain]
        taken = sorted(usable, key=lambda key: (self._tier(key), crowding[key]))[:count]
        self._free = sorted(set(self._free) - set(taken))
        return [self._member(key) for key in taken]

    def _member(self, key: str) -> Member:
        node = self._world.host(key).node
        if self._in_cluster(key):
            return Member(key, node, adopted=True, kept=already_on(self._world.nodes[node], self._spec))
        return Member(key, self._retiring[key].node if key in self._retiring else node, "chosen")

    def explain(self, remedy: str = "") -> str:
        """Follows a sentence about a shortage."""
        if self._backoff:
            return f" {self._backoff}"
        causes = [f"{listed(names)}: {cause}" for cause, names in self.passed_over.items()]
        return (f" Passed over: {'; '.join(causes)}." if causes else "") + (remedy and f" {remedy}")


def first_to_leave(
    spec: PoolSpec, members: Iterable[Member], count: int, rank: Callable[[Member], tuple[bool, ...]]
) -> list[Member]:
    """Those with the highest `rank`, and among equals those from the most crowded failure domains."""
    if count <= 0:
        return []
    ranks = {member.machine: (rank(member), member) for member in members}
    ordered = sorted(ranks, key=lambda key: (ranks[key][0], key), reverse=True)
    load = Counter(spec.machine(key).domain for key in ordered)
    crowding = {}
    for key in ordered:
        crowding[key] = load[spec.machine(key).domain]
        load[spec.machine(key).domain] -= 1
    ordered.sort(key=lambda key: (ranks[key][0], crowding[key]), reverse=True)
    return [ranks[key][1] for key in ordered[:count]]
