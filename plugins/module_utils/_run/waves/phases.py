"""The table of what happens to a node, in order. Playbooks, the node_pool module and the tests all follow it.

A wave goes through the table once. If a node fails, that node goes through it again with a step that undoes the
first. A task that applies to none of the wave's nodes is left out, and so costs nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ..._pool.model import PhaseName, Step
from ..._pool.options.hooks import BEFORE_WORK, ON_DEMAND, ROLL
from . import checks, on_demand, power, rollout
from .rollout import SHORT_WAIT, Rollout
from .wave import Visit, WaveState

#: How long the lock is kept for a role's work on a wave, or for a hook. Ansible visits only a few hosts at a time.
HOST_TIMEOUT, HOST_TIMEOUT_PER_NODE = 1800, 30


@dataclass(frozen=True)
class Operation:
    """Work on a host: an entry point of a role."""

    role: str
    entry_point: str


def _entry_point(name: str) -> Callable[[Visit], Operation]:
    return lambda visit: Operation(f"muster.kube.{visit.role}", name)


def _of_any_host(name: str) -> Callable[[Visit], Operation]:
    """A control-plane host is a node too."""
    return lambda visit: Operation("muster.kube.kubelet", name)


def _work(visit: Visit) -> Operation:
    """The kubelet role's variables say whether it applies or removes."""
    is_main = visit.role == "kubelet" and visit.step.work in ("apply", "remove")
    return _entry_point("main" if is_main else visit.step.work)(visit)


@dataclass(frozen=True)
class Task:
    #: Tells it from the table's other tasks.
    name: str
    #: As the playbook's output shows it.
    title: str
    applies: Callable[[Visit], object]


@dataclass(frozen=True)
class OnController(Task):
    run: Callable[[Rollout, Sequence[Visit]], None]
    #: How long it may wait for one node, and so for how long the lock is renewed.
    timeout: Callable[[Visit], int] = lambda visit: 0
    changes: bool = False


@dataclass(frozen=True)
class OnHosts(Task):
    operation: Callable[[Visit], Operation]
    #: It is left out unless one of the nodes needs it. The others then go along, or Ansible would list them as skipped.
    needed: Callable[[Visit], object] = lambda visit: True


@dataclass(frozen=True)
class Hook(Task):
    hook: str


@dataclass(frozen=True)
class CreateHook(Hook):
    """The one hook that runs for all of the wave's hosts at once."""


def _hook(hook: str, applies: Callable[[Visit], object], name: str = "") -> Hook:
    return Hook(name or hook, f"Run the {hook} hook", lambda v: hook in v.spec.hooks and applies(v), hook)


def _always(visit: Visit) -> bool:
    return True


def _forward(visit: Visit) -> bool:
    return not visit.undoing


def _leaves_service(visit: Visit) -> bool:
    return visit.leaves_again if visit.undoing else visit.step.verb != "join"


def _stays(visit: Visit) -> bool:
    return visit.step.verb not in ("retire", "maintenance")


def _installs(visit: Visit) -> bool:
    return bool(visit.step.patches and visit.step.updates and visit.step.updates.packages)


def _may_reboot(visit: Visit) -> bool:
    return visit.step.patches and visit.spec.patching.reboot != "never"


def _may_have_rebooted(visit: Visit) -> bool:
    """A roll's tasks need not touch the host of an adopted node, so nothing else may either."""
    return _may_reboot(visit) if visit.step.patches else bool(visit.step.extra_work and visit.step.work)


def _is_fenced(visit: Visit) -> bool:
    """One that can be reached is cleaned instead, and one that has come back since the plan is left on."""
    is_lost = (
        visit.step.dead and visit.step.verb in ("retire", "fence") and not (visit.step.work or visit.step.destroys)
    )
    return is_lost and "fence" in visit.spec.hooks and not (visit.node and visit.node.ready)


def _wakes(visit: Visit) -> bool:
    return visit.step.verb == "power_on"


def _creates(visit: Visit) -> bool:
    return visit.step.creates


def _destroys(visit: Visit) -> bool:
    return bool(visit.to_destroy or visit.destroyed)


def _powers_off(visit: Visit) -> bool:
    return visit.step.powers_off or visit.step.verb == "power_off"


def _is_verified(visit: Visit) -> bool:
    return _stays(visit) and visit.recovery != "returned"


def _starts_a_pod(visit: Visit) -> bool:
    return _stays(visit) and bool(visit.step.work) and visit.step.wait


def _is_observed(visit: Visit) -> bool:
    return _forward(visit) and visit.step.verb in ("update", "drain")


def may_surge(visit: Visit) -> bool:
    return visit.spec.upgrade_policy.max_surge.number > 0


def _soaks(visit: Visit) -> bool:
    return visit.step.canary and visit.spec.soak > 0


def _wait_timeout(visit: Visit) -> int:
    return visit.spec.wait_timeout


PHASES: dict[PhaseName, tuple[Task, ...]] = {
    "stage": (
        OnHosts(
            "stage",
            "Copy binaries and images while the nodes still serve",
            lambda v: v.step.drains and v.step.work == "apply",
            _entry_point("stage"),
        ),
        OnHosts("download", "Download the updates while the nodes still serve", _installs, _of_any_host("download")),
    ),
    "admit": (
        OnController("admit", "Check the lock, the window and the budget", _always, rollout.admit, _wait_timeout),
        OnHosts(
            "check_before",
            "Note which checks fail already",
            lambda v: v.is_checked_before and _forward(v) and _starts_a_pod(v),
            _entry_point("check_before"),
        ),
        OnController("note_starting", "Record which machines are about to be switched on", _wakes, power.note_starting),
        _hook("power_on", _wakes),
        OnHosts("await_ssh", "Wait until the machines have started", _wakes, _of_any_host("wake")),
        OnController(
            "note_creating",
            "Record which machines are about to be created",
            _creates,
            on_demand.note_creating,
            lambda v: 2 * (HOST_TIMEOUT + v.spec.power_timeout),
        ),
        CreateHook("create", "Run the create hook", _creates, "create"),
        OnHosts("await_machine", "Wait until the new machines answer", _creates, _of_any_host("connect")),
        OnController(
            "note_created", "Record the new machines' addresses and host keys", _creates, on_demand.note_created
        ),
        _hook("fence", _is_fenced),
        OnController(
            "out_of_service", "Free the pods and volumes of the fenced nodes", _is_fenced, power.mark_out_of_service
        ),
        _hook("before_drain", _leaves_service),
    ),
    "drain": (
        OnController(
            "drain",
            "Drain this wave's nodes",
            lambda v: v.step.drains,
            rollout.drain,
            lambda v: v.spec.drain.timeout + v.spec.wait_timeout,
            changes=True,
        ),
        _hook("after_drain", _leaves_service),
        OnController(
            "await_moved",
            "Wait until the retiring nodes' workloads are available elsewhere",
            lambda v: not _stays(v) and not v.step.dead,
            checks.await_workloads,
            _wait_timeout,
        ),
    ),
    "work": (
        OnController("begin_work", "Record which hosts are about to change", _always, rollout.begin_work),
        OnHosts("install", "Install the updates", _installs, _of_any_host("packages")),
        OnHosts("work", "Work on the hosts", lambda v: v.step.work, _work),
        Hook(ROLL, "Run muster_roll_tasks", lambda v: v.step.extra_work and not v.step.patches, ROLL),
        OnHosts("reboot", "Reboot the hosts that need it", _may_reboot, _entry_point("reboot")),
        OnHosts(
            "await_boot",
            "Wait for the services of the hosts that have rebooted",
            _may_have_rebooted,
            _entry_point("started"),
        ),
    ),
    "verify": (
        OnController("register", "Label and taint the new nodes", lambda v: v.step.verb == "join", rollout.register),
        OnHosts("run_checks", "Check each node from a test pod", _starts_a_pod, _entry_point("verify")),
        OnController(
            "await_ready",
            "Wait until the nodes and their DaemonSets are ready",
            _is_verified,
            checks.await_nodes,
            checks.node_timeout,
        ),
    ),
    "uncordon": (
        _hook("before_uncordon", _stays),
        OnController(
            "uncordon", "Uncordon the nodes, and remove the retired ones", _always, rollout.uncordon, changes=True
        ),
        _hook("after_uncordon", _stays),
    ),
    "observe": (
        OnController(
            "await_workloads",
            "Wait until the workloads are as available as before",
            _is_observed,
            checks.await_workloads,
            _wait_timeout,
        ),
        OnController(
            "close_spares",
            "Drain the spares that joined with the same change",
            lambda v: v.undoing and v.lost_workloads and may_surge(v),
            rollout.close_spares,
            lambda v: v.spec.drain.timeout,
        ),
        _hook("check", _forward),
        OnController("soak", "Watch the canary for the soak time", _soaks, checks.soak, lambda v: v.spec.soak),
        OnHosts(
            "run_checks_after_soak",
            "Check the canary again",
            lambda v: _soaks(v) and _starts_a_pod(v),
            _entry_point("verify"),
        ),
        _hook("check", _soaks, "check_after_soak"),
    ),
    "confirm": (
        OnHosts(
            "commit",
            "Make the change final on the hosts",
            lambda v: _forward(v) and v.step.work == "apply",
            _entry_point("confirm"),
            needed=lambda v: v.keeps_last_good_files,
        ),
        OnController("confirm", "Record that the nodes have passed", _always, rollout.confirm),
        _hook("power_off", _powers_off),
        OnController("note_off", "Record which machines are off", _powers_off, power.note_off),
        OnController(
            "note_destroying", "Record which machines are to be destroyed", _destroys, on_demand.note_destroying
        ),
        _hook("destroy", lambda v: v.to_destroy),
        OnController(
            "note_destroyed", "Remove the destroyed machines' Nodes", _destroys, on_demand.note_destroyed, changes=True
        ),
    ),
}
#: After the undoing, which a hook that hangs must not hold up.
ON_FAILURE = _hook("on_failure", lambda visit: visit.first_failure)

#: A step that only switches a machine has these of the table's tasks, and no others.
_OF_A_SWITCH = {
    "power_on": ("note_starting", "power_on", "await_ssh", "confirm"),
    "power_off": ("confirm", "power_off", "note_off"),
    "fence": ("admit", "fence", "out_of_service", "confirm"),
}
#: Likewise for a step that has no node.
_WITH_NO_NODE = ("begin_work", "work", "run_checks", "commit", "confirm")

TASKS: dict[str, Task] = {task.name: task for tasks in (*PHASES.values(), (ON_FAILURE,)) for task in tasks}
PHASE_OF: dict[str, PhaseName] = {task.name: phase for phase, tasks in PHASES.items() for task in tasks}


def _names_for(step: Step) -> Collection[str]:
    return _OF_A_SWITCH.get(step.verb, TASKS if step.node else _WITH_NO_NODE)


def due(wave: WaveState, task: Task) -> list[Visit]:
    """The visits that the task is still to be done for."""
    if wave.aborted:
        return []
    visits = wave.visits if task is ON_FAILURE else [visit for visit in wave.visits if visit.active]
    visits = [v for v in visits if not v.left_the_play and task.name in _names_for(v.step)]
    visits = [visit for visit in visits if task.name not in visit.hooks_done and task.applies(visit)]
    return [] if isinstance(task, OnHosts) and not any(map(task.needed, visits)) else visits


def tasks_for(wave: WaveState) -> list[Task]:
    return [task for task in TASKS.values() if due(wave, task)]


def hook_timeout(task: Hook, visit: Visit) -> int:
    """For each of the hook's tasks that sets no timeout of its own."""
    if task.hook in ON_DEMAND:
        return visit.spec.power_timeout
    return max(visit.spec.wait_timeout, SHORT_WAIT if task.hook == "check" else HOST_TIMEOUT)


def may_fail(task: Hook, visit: Visit) -> bool:
    """Whether the hook's failure is only a warning. No hook keeps a node broken, or on a change that has failed."""
    return (
        task is ON_FAILURE
        or (visit.step.heals and task.hook != "create")
        or task.hook in ("power_off", "destroy")
        or ((visit.undoing or visit.step.restarts_to_heal) and task.hook in BEFORE_WORK)
    )
