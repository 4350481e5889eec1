"""What is to be done to a host, and why."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .._agent.layout import CONTAINERD, KUBELET, TARGET
from .._agent.model import Facts
from .._disruption import Disruption, most_disruptive
from .parts import ServiceChange
from .seeding import Seeding

#: How the reason for a change of the pod network's provider begins. The node must then reach every other.
NETWORK_MOVE = "pod network "


@dataclass
class HostPlan:
    goal: str = "present"
    changes: list[ServiceChange] = field(default_factory=list)
    #: Why the host must change, and how much each reason disturbs it.
    reasons: dict[str, Disruption] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    restart: list[str] = field(default_factory=list)
    enable: list[str] = field(default_factory=list)
    seeding: Seeding | None = None
    bootstrap: bool = False
    takeover: bool = False
    clear_pods: bool = False
    renews_serving: bool = False
    restarts_pods: bool = False
    #: What is done to the machine itself so that a kubelet and its pods can work, in a user's words.
    mends: list[str] = field(default_factory=list)
    swap_off: bool = False
    restart_kube_proxy: bool = False
    set_aside: list[str] = field(default_factory=list)
    delete_links: list[str] = field(default_factory=list)
    #: The KubeletConfiguration and the kubelet's notes, as they will be.
    config: dict[str, Any] = field(default_factory=dict, repr=False)
    notes: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def services(self) -> tuple[str, ...]:
        """Those that it restarts, as a plan names them."""
        return tuple(unit.removesuffix(".service") for unit in self.restart)

    @property
    def level(self) -> Disruption:
        return most_disruptive(self.reasons.values())

    def include(self, change: ServiceChange, facts: Facts, notes_differ: bool, level: Disruption = "restart") -> None:
        """`level` is how much a restart of the service disturbs the node."""
        unit = f"{change.name}.service"
        self.changes.append(change)
        what = files_changed(change.changed) if change.changed else None
        if change.name not in facts.parts:
            self.reasons[f"{change.name} is not set up"] = level
        elif change.restart:
            unfinished = "an earlier run was interrupted" if facts.interrupted else "a file that it reads changed"
            self.reasons[what or f"{change.name}: {unfinished}"] = level
        elif what or notes_differ or facts.interrupted:
            self.reasons[what or "the host's record is out of date"] = "quiet"
        answers = {KUBELET: facts.healthy, CONTAINERD: bool(facts.runtime_name)}.get(unit, True)
        down = unit not in facts.active or not answers
        if down and change.name in facts.parts:
            self.reasons[f"{change.name} is not running"] = "restart"
        if (change.restart or down) and unit not in self.restart:
            self.restart.append(unit)
        for name in (unit, TARGET) if unit == KUBELET else (unit,):
            if name not in facts.enabled:
                self.enable.append(name)
                if change.name in facts.parts:
                    self.reasons[f"{name} is not enabled"] = "quiet"


def files_changed(paths: Sequence[str]) -> str:
    """As one of a plan's reasons."""
    names = [posixpath.basename(path) for path in paths]
    return f"{', '.join(names[:4])}{' and more' if names[4:] else ''} changed"
