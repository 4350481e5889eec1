"""Puts a pool's steps into waves that keep within its budget."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from ..model import Step, Wave
from ..options.policy import Budget

_KINDS = (
    "destroy",
    "free",
    "dead",
    "resume",
    "maintenance",
    "join",
    "surge",
    "quiet",
    "drain",
    "restart",
    "retire",
    "clean",
)


class WaveSchedule:
    """Plays the steps forward. `waves` are those that can be taken, in order, and `blocked` are the rest.

    Everything that adds capacity goes first, and what is only surplus goes last, so that it covers for the roll.
    """

    def __init__(
        self,
        steps: Iterable[Step],
        budget: Budget,
        *,
        members: Collection[str],
        available: Collection[str],
        cordoned: Collection[str],
        unverified: Collection[str] = (),
        untried: bool = False,
        machines_to_spare: int | None = None,
    ) -> None:
        """Machines are `members` now, `available` now, or `cordoned` by someone else and so never available.

        An `unverified` one may hold a change that has not passed, so it goes before any other gets that change.
        The declared settings are `untried` if they differ from those that last passed on a node.
        A pool that creates its machines has so many `machines_to_spare` before it is at its limit.
        """
        self._budget, self.machines_to_spare = budget, machines_to_spare
        self._members, self._available, self._cordoned = set(members), set(available), cordoned
        self._unverified = unverified
        self._joining = {step.machine for step in steps if step.verb == "join"}
        self._tried: set[str] = set() if untried else {"join"}
        self._queues: dict[str, list[Step]] = {kind: [] for kind in _KINDS}
        for step in steps:
            self._queues[self._kind(step)].append(step)
        waves = []
        while wave := self._next_wave():
            self._advance(wave)
            waves.append(tuple(wave))
        self.waves = _with_canaries(waves)
        self.blocked = [step for queue in self._queues.values() for step in queue]

    def _next_wave(self) -> list[Step]:
        replacement_waits = any(step.heals for step in self._queues["join"])
        return (
            self._take("destroy", len(self._queues["destroy"]))
            or self._additions(safe_only=bool(self._queues["resume"]))
            # After its replacement, which is verified before a member is given up for it.
            or self._take("dead", 0 if replacement_waits else len(self._queues["dead"]))
            or self._resumed()
            # Like a restart, it gets one node's room even where the policy has none.
            or self._within_budget("maintenance", len(self._queues["maintenance"]), max(self._budget.unavailable, 1))
            or self._retirements(needed_only=True)
            or self._take("dead", len(self._queues["dead"]))
            or self._updates()
            or self._retirements()
            or self._more_surge()
            # A former member that has come back may still run pods, which need the room that the rest has made.
            or self._take("clean", len(self._queues["clean"]))
        )

    def _kind(self, step: Step) -> str:
        if step.verb == "join" and step.machine in self._unverified and not step.uses_proven and not step.heals:
            return "resume"
        if step.verb == "join":
            return "free" if step.machine in self._members else "surge" if step.surge else "join"
        if step.verb in ("heal", "fence"):
            return "free"
        if step.verb == "maintenance":
            return step.verb
        if step.destroys and step.machine not in self._members:
            return "destroy"
        if step.dead:
            return "dead"
        if step.verb == "retire" and step.machine in self._joining:
            return step.verb
        if step.resumes or (step.machine in self._unverified and step.machine not in self._available):
            return "resume"
        if step.verb == "retire" and step.min_available is None:
            return "clean"
        if step.verb == "update":
            return "quiet" if step.min_available is None else "restart"
        return step.verb

    def _take(self, kind: str, count: int) -> list[Step]:
        queue, count = self._queues[kind], max(count, 0)
        taken, self._queues[kind] = queue[:count], queue[count:]
        return taken

    def _canary(self, kind: str, width: int) -> int:
        """The first wave of each kind of change is one node."""
        return width if kind in self._tried else min(width, 1)

    def _additions(self, *, safe_only: bool) -> list[Step]:
        """A step is safe if it brings no untried change to a host."""
        wave = self._take("free", len(self._queues["free"]))
        # A dead member runs nothing, so its replacement need not wait for its place.
        room = self._budget.size + self._budget.surge - len(self._members - {s.machine for s in self._queues["dead"]})
        room = room if self.machines_to_spare is None else min(room, self.machines_to_spare)
        wave += (joins := self._take("join", room))
        wave += self._take("surge", self._surge_width(room - len(joins)))
        unsafe = [step for step in wave if step.work == "apply" and not step.uses_proven and not step.heals]
        later = unsafe if safe_only else unsafe[self._canary("join", len(unsafe)) :]
        for step in reversed(later):
            self._queues[self._kind(step)].insert(0, step)
        wave = [step for step in wave if step not in later] if later else wave
        self._tried.update(["join"] if len(later) < len(unsafe) else [])
        self._tried.update(["surge"] if any(step.surge for step in wave) else [])
        return wave

    def _surge_width(self, room: int) -> int:
        """The first spare has proven the change only once a member's pods have moved."""
        return room if "moved" in self._tried else 0 if "surge" in self._tried else min(room, 1)

    def _more_surge(self) -> list[Step]:
        """For when one spare does not give the room for any member's pods to move."""
        self._tried.discard("surge")
        return self._additions(safe_only=False)

    def _resumed(self) -> list[Step]:
        """These cost no availability. One goes ahead of the others, since they may bring a newer change."""
        wave = self._take("resume", self._canary("resume", len(self._queues["resume"])))
        self._tried.update(["resume"] if any(step.work == "apply" for step in wave) else [])
        return wave

    def _retirements(self, *, needed_only: bool = False) -> list[Step]:
        waiting = len(self._queues["join"]) + len(self._queues["surge"])
        count = len(self._queues["retire"])
        if needed_only and (waiting or any(self._queues[kind] for kind in ("quiet", "drain", "restart"))):
            count = len(self._members) + waiting - self._budget.size - self._budget.surge
        if "moved" not in self._tried and any(step.replaced for step in self._queues["retire"]):
            count = min(count, 1)
        return self._within_budget("retire", count, self._budget.unavailable)

    def _updates(self) -> list[Step]:
        budget = self._budget
        # A restart leaves pods running and so needs no surge, but it can fail, so it gets at least one node's room.
        risk = max(budget.unavailable, 1)
        return (
            self._quiet(risk)
            or self._rolled("drain", budget.surge + budget.unavailable, budget.unavailable)
            or self._rolled("restart", risk, risk)
        )

    def _quiet(self, risk: int) -> list[Step]:
        """These take no node down, but a bad one can break it, and reruns must not break one canary after another."""
        if not self._queues["quiet"]:
            return []
        broken = self._members - self._available - set(self._cordoned)
        queue = self._queues["quiet"]
        allowed = [step for step in queue if len(broken) < risk or step.machine in broken]
        wave = allowed[: self._canary("quiet", len(allowed))]
        self._tried.update(["quiet"] if wave else [])
        taken = {step.machine for step in wave}
        self._queues["quiet"] = [step for step in queue if step.machine not in taken]
        return wave

    def _rolled(self, kind: str, width: int, allowance: int) -> list[Step]:
        wave = self._within_budget(kind, self._canary(kind, width), allowance)
        # A step that only sets a taint proves nothing about a change to a host.
        if any(s.changes_the_host for s in wave) or (wave and not any(s.changes_the_host for s in self._queues[kind])):
            self._tried.add(kind)
        return wave

    def _within_budget(self, kind: str, count: int, allowance: int) -> list[Step]:
        """Up to `count` steps. One whose node is unavailable already costs nothing."""
        min_available = max(self._budget.size - allowance, 0)
        slack = len(self._available) - min_available
        queue, taken = self._queues[kind], list[int]()
        for index, step in enumerate(queue):
            if len(taken) >= count:
                break
            cost = step.machine in self._available
            if step.machine in self._members and (not cost or slack > 0):
                slack -= cost
                taken.append(index)
        return [replace(queue.pop(index), min_available=min_available) for index in reversed(taken)][::-1]

    def _advance(self, wave: list[Step]) -> None:
        for step in wave:
            if self.machines_to_spare is not None:
                self.machines_to_spare += step.destroys - (step.creates and step.machine not in self._members)
            if step.replaced or (step.verb == "drain" and step.changes_the_host):
                self._tried.add("moved")
            if step.verb == "retire":
                self._members.discard(step.machine)
                self._available.discard(step.machine)
            elif step.verb == "maintenance":
                self._available.discard(step.machine)
            elif step.verb != "fence":
                self._members.add(step.machine)
                if step.wait and step.machine not in self._cordoned:
                    self._available.add(step.machine)


def _with_canaries(waves: list[Wave]) -> tuple[Wave, ...]:
    """Marks the first step of each kind that brings a change to a node, if a later wave brings one too."""
    changing = [
        (number, step)
        for number, wave in enumerate(waves)
        for step in wave
        if (step.work == "apply" or step.verb in ("drain", "update")) and not step.uses_proven and not step.heals
    ]
    # A join is a canary only if it comes alone, since the joins of one wave prove nothing to each other.
    joins = Counter(number for number, step in changing if step.verb == "join")
    first: dict[tuple[str, bool], tuple[int, Step]] = {}
    for number, step in changing:
        if step.verb != "join" or joins[number] == 1:
            first.setdefault((step.verb, step.min_available is None and not step.resumes), (number, step))
    for number, canary in first.values():
        followed = number < changing[-1][0] or (canary.surge and number < len(waves) - 1)
        waves[number] = tuple(replace(s, canary=True) if s is canary and followed else s for s in waves[number])
    return tuple(waves)
