"""Which steps wait for a maintenance window, along with the steps that depend on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from ..._values import listed
from ..model import Step
from ..options.spec import PoolSpec
from ..options.windows import next_opening_in_words


@dataclass
class Postponed:
    """It is shown a plan's steps in order, when the plan is made and again as each wave starts."""

    #: The names of the nodes that wait, by pool.
    nodes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    #: Why each must change, by its node.
    reasons: dict[str, str] = field(default_factory=dict)
    _machines: set[str] = field(default_factory=set)
    #: The pools in which a member that was to make room for another stays.
    _full: set[str] = field(default_factory=set)

    def takes(self, step: Step, *, window_is_open: bool) -> bool:
        """Once one step of a pool waits, its budget no longer holds for those that were planned after it."""
        disrupts = step.needs_window and (not window_is_open or step.pool in self.nodes)
        lacks_room = step.verb == "join" and step.pool in self._full
        if not (disrupts or lacks_room or step.machine in self._machines):
            return False
        self.nodes[step.pool].append(step.title)
        self.reasons[step.node] = step.reason
        self._machines.add(step.machine)
        if step.verb == "retire":
            self._full.add(step.pool)
        return True

    def explain(self, specs: Collection[PoolSpec], now: float, override: str) -> list[str]:
        """`override` is how the user would have the windows ignored."""
        lines = []
        for spec in (spec for spec in specs if spec.name in self.nodes):
            waiting = f"{spec.title}: the work on {listed(dict.fromkeys(self.nodes[spec.name]))} waits for"
            if spec.windows:
                opening = next_opening_in_words(spec.windows, now)
                lines.append(
                    f"{waiting} a maintenance window. The next opens on {opening}. Run again then, or set {override}."
                )
            else:
                lines.append(f"{waiting} the maintenance window of the pool that it takes machines from.")
        return lines
