"""What is known about a wave while it is under way."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..._pool import created
from ..._pool.model import Member, Node, Owner, PhaseName, PoolRecord, Step
from ..._pool.options.spec import PoolSpec
from ..._pool.planning.postpone import Postponed

#: What is done about a node that failed, or whose wave stopped. See recovery.py.
Recovery = Literal["untouched", "returned", "rolled_back", "held", "unverified", "unfinished", "retiring", "discarded"]


@dataclass(frozen=True)
class Failure:
    phase: PhaseName
    cause: str
    #: The hook that failed, if one did.
    hook: str = ""


@dataclass
class Visit:
    """One node's turn."""

    step: Step
    #: Its name in the inventory.
    host: str
    #: Without the machines, which may be thousands.
    spec: PoolSpec
    #: The kubelet role's __kubelet_pool.
    role_settings: dict[str, Any] = field(default_factory=dict)
    #: The hooks' files on the controller. One that was not found is left out.
    hook_files: Mapping[str, str] = field(default_factory=dict)
    #: The role whose entry points do the work.
    role: str = "kubelet"
    #: The host that does the work for one that cannot be reached.
    stand_in: str = ""

    #: The checks also run before the work, so that what fails already is not held against the change.
    is_checked_before: bool = False

    #: The member, the node and its workloads before the turn.
    member: Member | None = None
    node: Node | None = None
    owners: tuple[Owner, ...] = ()

    #: The before_drain hook or the drain has taken the node out of service, and it is not back yet.
    out_of_service: bool = False
    drained_at: float = 0
    began_work: bool = False
    began_at: float = 0
    #: The host has been sent a change, and whether that restarts the kubelet.
    changed: bool = False
    restarted: bool = False
    #: The kubelet's last report before the work.
    heartbeat: str = ""
    #: The hook tasks of the table that it is through with.
    hooks_done: set[str] = field(default_factory=set)
    hooks_passed: set[str] = field(default_factory=set)
    #: A patch or the user's tasks have begun on the host, and nothing can undo those.
    irreversible: bool = False
    #: The host's boot id before a reboot, and then after it.
    boot_id: str = ""

    #: Those that started on the node between a change and its undoing.
    suspect_pods: tuple[str, ...] = ()
    #: Its workloads did not come back.
    lost_workloads: bool = False
    passed: bool = False
    #: A hook has ended the host's part in the play, so nothing more can be run for it.
    left_the_play: bool = False
    failure: Failure | None = None
    #: It goes no further, though nothing is wrong with it: its window has closed, or another node has failed.
    withdrawn: bool = False
    #: Set once the wave has been through the table. From then on `step` and `failure` are those of the undoing.
    recovery: Recovery | None = None
    first_failure: Failure | None = None
    planned_step: Step | None = None
    #: It was back in service when it failed, so the undoing takes it out again.
    leaves_again: bool = False

    #: What the create hook has said.
    login: created.Login = field(default_factory=created.Login)
    #: The machines that the destroy hook is still to be run for, and those for which it has passed.
    to_destroy: list[str] = field(default_factory=list)
    destroyed: list[str] = field(default_factory=list)
    #: By machine: what those hooks are told of it.
    machines: dict[str, dict[str, Any]] = field(default_factory=dict)

    def note_machines(self, record: PoolRecord, names: Iterable[str]) -> None:
        for name in names:
            made_from, zone = record.members[name].made_from, record.spec.machine(name).zone
            self.machines[name] = {
                "node": name,
                "zone": zone,
                "zones": [zone] if zone else [],
                "machine": json.loads(made_from) if made_from else record.spec.machine_options,
                "tags": created.tags(record.cluster_tag, record.spec.name),
            }

    @property
    def tries_another_zone(self) -> bool:
        return bool((self.planned_step or self.step).fallbacks) and self.lacks_its_machine

    @property
    def lacks_its_machine(self) -> bool:
        """It has failed before its new machine could be worked on."""
        failure = self.first_failure or self.failure
        return (self.planned_step or self.step).creates and bool(failure and failure.phase == "admit" and self.member)

    @property
    def worked_from(self) -> str:
        return self.stand_in or self.host

    @property
    def keeps_last_good_files(self) -> bool:
        """A machine that joins for the first time has nothing to go back to."""
        step = self.planned_step or self.step
        return step.work == "apply" and bool(self.member and (self.member.applied or self.member.adopted))

    @property
    def was_working(self) -> bool:
        """Before this run's work, or before an interrupted one's. A node that joins is meant to work."""
        joins = self.step.verb == "join" and self.step.wait
        return joins or bool(self.node and self.node.ready) or bool(self.member and self.member.awaited)

    @property
    def undoing(self) -> bool:
        return self.recovery in ("returned", "rolled_back", "discarded")

    @property
    def active(self) -> bool:
        return not self.failure and not self.withdrawn and (self.recovery is None or self.undoing)

    def muster_step(self, hook: str) -> dict[str, Any]:
        """What a hook is told."""
        step, failure = self.planned_step or self.step, self.first_failure
        planned = step.extra_work.kind if step.extra_work else step.action
        action = "rollback" if self.undoing and hook != "on_failure" else planned
        told = {"pool": step.pool, "node": step.node, "action": action, "reason": step.reason}
        told |= self.machines.get(self.to_destroy[0] if hook == "destroy" else step.machine, {})
        return {**told, "error": failure.cause} if failure else told


@dataclass
class WaveState:
    visits: list[Visit]
    #: The steps of this run that wait for a maintenance window.
    postponed: Postponed = field(default_factory=Postponed)
    ignore_windows: bool = False
    recovering: bool = False
    #: Why the wave ended at once, with nothing undone: another run has taken over.
    aborted: str = ""
    #: The pools whose record someone else has changed or deleted. Nothing more is written to those.
    lost_records: set[str] = field(default_factory=set)

    #: The host for which a hook is running.
    hook_host: str = ""
    #: When the check hook was first tried, and how often it has failed since.
    check_began: float = 0
    check_failures: int = 0
    #: For how many hosts each hook task of the table has failed for good.
    hook_failures: Counter[str] = field(default_factory=Counter)

    def visit(self, host: str) -> Visit | None:
        return next((visit for visit in self.visits if host in (visit.host, visit.worked_from)), None)

    @property
    def unfinished(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.active and not visit.passed]

    @property
    def went_wrong(self) -> bool:
        return bool(self.aborted) or any(visit.failure or visit.first_failure for visit in self.visits)
