"""Which jobs of a set may start."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

Needs = Mapping[str, Sequence[str]]


def find_cycle(needs: Needs) -> list[str] | None:
    """Names of which each needs the next, ending where they began."""
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None


def in_order(needs: Needs) -> list[str]:
    """Every name, after all that it needs."""
    return list(TopologicalSorter(needs).static_order())


class JobQueue:
    """Hands out each job once, when all its needs have succeeded. What it never hands out is skipped."""

    def __init__(self, needs: Needs, max_parallel: int | None = None, fail_fast: bool = False) -> None:
        self._max_parallel = max_parallel or len(needs)
        self._fail_fast = fail_fast
        self._halted = False
        self._missing = {name: set(needed) for name, needed in needs.items()}
        self._dependents: dict[str, list[str]] = {name: [] for name in needs}
        for name, needed in self._missing.items():
            for need in needed:
                self._dependents[need].append(name)
        self._ready = deque(name for name, needed in needs.items() if not needed)
        self._running: set[str] = set()

    def take(self) -> str | None:
        if self._halted or not self._ready or len(self._running) >= self._max_parallel:
            return None
        self._running.add(self._ready[0])
        return self._ready.popleft()

    def finish(self, name: str, succeeded: bool) -> None:
        self._running.remove(name)
        if not succeeded:
            self._halted = self._halted or self._fail_fast
            return
        for dependent in self._dependents[name]:
            self._missing[dependent].remove(name)
            if not self._missing[dependent]:
                self._ready.append(dependent)

    def halt(self) -> None:
        self._halted = True

    def unmet_needs(self, name: str) -> list[str]:
        return sorted(self._missing[name])
