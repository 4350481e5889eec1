"""Takes a wave through the table of phases, one task at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile, takewhile
from typing import Any

from ..._cluster.lock import LockLost
from ..._errors import MusterError
from ..._module import Reporter
from ..._pool.model import PoolRecord, Wave
from ..._pool.options.hooks import ROLL
from ..._pool.options.windows import is_open
from ..._pool.planning import on_demand, progress
from ..._pool.planning.postpone import Postponed
from ..._secrets import Secrets, secrets_in
from ..declared import role_settings
from . import phases, recovery
from .backend import Backend
from .phases import PHASE_OF, CreateHook, Hook, OnController, OnHosts, Task
from .rollout import Rollout
from .wave import Failure, Visit, WaveState

#: The check hook is tried about this often within wait_timeout.
_CHECK_TRIES = 12
#: Each failure costs an include for every host of the wave, so a hook that fails everywhere is given up.
_MOST_HOOK_FAILURES = 5


class WaveRunner:
    """No method raises for a node's failure. It is noted on the visit, and `close` reports it."""

    def __init__(self, wave: WaveState, cluster: Backend, report: Reporter) -> None:
        self.wave, self._cluster, self._report = wave, cluster, report

    @classmethod
    def start(
        cls,
        steps: Wave,
        cluster: Backend,
        report: Reporter,
        *,
        postponed: Postponed,
        ignore_windows: bool,
        host_names: Mapping[str, str] | None = None,
        hook_files: Mapping[str, Mapping[str, str]] | None = None,
    ) -> WaveRunner:
        """`host_names` are by machine, and `hook_files` by pool."""
        records = {pool: cluster.record(pool) for pool in {step.pool for step in steps}}
        specs = {pool: replace(record.spec, machines=()) for pool, record in records.items()}
        opened = {pool: ignore_windows or is_open(spec.windows, cluster.now()) for pool, spec in specs.items()}
        visits = []
        for step in (step for step in steps if not on_demand.is_moot(step, records[step.pool])):
            if not postponed.takes(step, window_is_open=opened[step.pool]):
                record, host = records[step.pool], (host_names or {}).get(step.machine, step.machine)
                visit = Visit(step, host, specs[step.pool], hook_files=(hook_files or {}).get(step.pool, {}))
                visit.member = record.members.get(step.machine)
                visit.role_settings = role_settings(record.spec, step.machine, record.settings_for(step))
                visit.to_destroy = [step.machine] if step.destroys else []
                visit.note_machines(record, [step.machine] if record.spec.on_demand and visit.member else [])
                visits.append(visit)
        runner = cls(WaveState(visits, postponed, ignore_windows), cluster, report)
        with runner._noting_errors(visits, "stage"):
            # A change that an earlier run left unverified is compared with how the node was before that.
            fresh = [
                v for v in visits if v.step.work and v.step.verb != "join" and not (v.member and v.member.unverified)
            ]
            for visit in fresh if fresh and cluster.has_more_to_check() else ():
                visit.is_checked_before = True
            cluster.renew_lock(runner._time_on_hosts(phases.tasks_for(runner.wave)))
        return runner

    def run(self, task: OnController) -> bool:
        """False if it was due for no node."""
        visits, phase = phases.due(self.wave, task), PHASE_OF[task.name]
        if not visits:
            return False
        with self._noting_errors(visits, task.name):
            later = list(dropwhile(lambda other: other is not task, phases.tasks_for(self.wave)))[1:]
            self._cluster.renew_lock(max(map(task.timeout, visits)) + self._time_on_hosts(later))
            rollout = Rollout(self.wave, self._cluster, self._report, phase)
            if phase not in ("admit", "confirm") and not self.wave.recovering:
                counted = [visit for visit in visits if visit.step.verb != "retire" or not visit.began_work]
                rollout.update_records(
                    counted, lambda record, own: progress.entering(record, (v.step.machine for v in own), phase)
                )
            if visits := phases.due(self.wave, task):
                task.run(rollout, visits)
        self._stop_before_any_work()
        return True

    def fail(self, visit: Visit, task: Task, cause: str) -> None:
        hook = task.hook if isinstance(task, Hook) else ""
        visit.failure = visit.failure or Failure(PHASE_OF.get(task.name, ""), cause, hook)
        self._stop_before_any_work()

    def begin_hook(self, visit: Visit, task: Hook) -> None:
        """A check that has failed is tried again after a pause."""
        wave = self.wave
        self.note_cut_hook(task)
        with self._noting_errors([visit], task.name):
            self._cluster.renew_lock(phases.HOST_TIMEOUT + visit.spec.wait_timeout)
            if task.hook == "check" and wave.check_failures:
                pause = min(2 ** (wave.check_failures - 1), max(visit.spec.wait_timeout / _CHECK_TRIES, 1))
                list(self._cluster.wait(pause, pause=2))
            if task.hook == "check":
                wave.check_began = wave.check_began or self._cluster.now()
            wave.hook_host = visit.host
            visit.irreversible |= task.hook == ROLL
            return
        visit.hooks_done.add(task.name)

    def end_hook(self, visit: Visit, task: Hook, error: str | None = None) -> None:
        wave, tolerated = self.wave, phases.may_fail(task, visit)
        wave.hook_host = ""
        if task.hook == "destroy":
            self._end_destroy(visit, error)
            return
        what = "muster_roll_tasks" if task.hook == ROLL else f"its {task.hook} hook"
        cause = f"{what} failed ({(error or '').strip().rstrip('.')})"
        if error is not None and task.hook == "check" and not tolerated:
            wave.check_failures += 1
            if self._cluster.now() < wave.check_began + visit.spec.wait_timeout:
                return
            cause = f"its check hook did not pass within {visit.spec.wait_timeout}s ({error.strip().rstrip('.')})"
        visit.hooks_done.add(task.name)
        visit.hooks_passed.update([task.name] if error is None else [])
        if error is not None:
            self._fail_hook(visit, task, cause)
            wave.hook_failures[task.name] += not isinstance(task, CreateHook)
        for other in phases.due(wave, task) if wave.hook_failures[task.name] >= _MOST_HOOK_FAILURES else ():
            other.hooks_done.add(task.name)
            self._fail_hook(
                other, task, f"its {task.hook} hook was not run, since it had failed for {_MOST_HOOK_FAILURES} others"
            )
        if task.hook == "before_drain" and not visit.failure:
            visit.out_of_service = True
        if task.hook == "check" and error is None:
            wave.check_failures = 0
        if task.hook == "check" and not phases.due(wave, task):
            wave.check_began = wave.check_failures = 0

    def _end_destroy(self, visit: Visit, error: str | None) -> None:
        machine = visit.to_destroy.pop(0)
        if error is None:
            visit.destroyed.append(machine)
        else:
            self._report.warn(
                f"{visit.spec.title}: the destroy hook failed for {machine} ({error.strip().rstrip('.')})."
            )

    def _fail_hook(self, visit: Visit, task: Hook, cause: str) -> None:
        if phases.may_fail(task, visit):
            self._report.warn(f"{visit.spec.title} goes on with {visit.step.title}, although {cause}.")
        else:
            self.fail(visit, task, cause)

    def note_cut_hook(self, task: Hook) -> None:
        """A hook that has neither passed nor failed has taken its host out of the play."""
        if visit := self.wave.visit(self.wave.hook_host):
            self.wave.hook_host, visit.left_the_play = "", True
            self.fail(visit, task, f"its {task.hook} hook took it out of the play")

    def recover(self) -> None:
        """Sets the visits that did not pass on their way back. `phases.tasks_for` then gives what that takes."""
        wave = self.wave
        wave.recovering = True
        wave.hook_failures.clear()
        stopped = [visit for visit in wave.visits if not visit.active]
        wave.visits = stopped
        for visit in stopped:
            visit.recovery = recovery.decide(visit)
            if visit.spec.on_demand and not wave.aborted:
                self._choose_what_to_destroy(visit)
            visit.planned_step, visit.first_failure = visit.step, visit.failure
            visit.failure, visit.withdrawn, visit.hooks_done = None, False, set()
            if visit.undoing:
                visit.step = recovery.undoing_step(visit, visit.recovery)
                undoes_work = visit.step.work == "revert" or (visit.step.destroys and visit.began_work)
                visit.leaves_again = undoes_work and not visit.out_of_service
                visit.failure = visit.first_failure if visit.left_the_play else None
        if wave.aborted:
            return
        with self._noting_errors(stopped, "admit"):
            self._cluster.renew_lock(0)
            rollout = Rollout(wave, self._cluster, self._report)
            rollout.cordon(visit for visit in stopped if visit.recovery in ("held", "unverified"))
            rollout.update_members(stopped, self._after_failure)
            failed = [visit for visit in stopped if visit.recovery == "discarded" and not visit.tries_another_zone]
            rollout.update_records(failed, self._with_failure)
            self._cluster.remove_tokens([visit.step.node for visit in stopped if visit.began_work])

    def _choose_what_to_destroy(self, visit: Visit) -> None:
        """A new machine that has failed, or the canary on which a member's pods did not come back."""
        record, visit.to_destroy = self._cluster.record(visit.step.pool), []
        if visit.recovery == "discarded":
            visit.to_destroy = [visit.step.machine]
            # If the API server fails, so does the drain, and nothing is destroyed.
            with contextlib.suppress(MusterError):
                visit.node = self._cluster.nodes([visit.step.node]).get(visit.step.node)
        elif visit.lost_workloads and record.proven and visit.spec.on_failure != "hold" and phases.may_surge(visit):
            taken = {name for other in self.wave.visits for name in other.to_destroy}
            visit.to_destroy = [key for key, m in record.members.items() if m.surge and m.counts and key not in taken]
        visit.note_machines(record, (key for key in visit.to_destroy if key in record.members))

    def _with_failure(self, record: PoolRecord, visits: Sequence[Visit]) -> PoolRecord:
        cause = self._report.shown(visits[0].first_failure.cause if visits[0].first_failure else "")
        return on_demand.with_failure(record, Secrets(*secrets_in(cause)).scrub(cause), self._cluster.now())

    def _after_failure(self, visit: Visit) -> dict[str, Any]:
        step, fields = visit.planned_step or visit.step, dict[str, Any]()
        if visit.began_work and step.work == "apply":
            fields["failed"] = self._cluster.record(step.pool).settings_for(step).identity
        if visit.recovery == "discarded":
            return dict(progress.OUT)
        if visit.recovery == "held":
            fields["held"] = True
        elif visit.recovery == "untouched" or step.verb == "heal":
            fields.update({key: getattr(visit.member, key) for key in progress.AT_REST} if visit.member else {})
            # The before_drain hook has run, so a later run owes the node its after_uncordon hook.
            fields["phase"] = fields.get("phase") or ("admit" if visit.out_of_service else "")
        return fields

    def close(self) -> dict[str, str]:
        """After the undoing. Returns, by host, the errors that stop the roll."""
        wave = self.wave
        if wave.aborted:
            return {visit.host: wave.aborted for visit in wave.visits[:1]}
        unverified = [v for v in wave.visits if v.undoing and v.failure and v.failure.hook != "after_uncordon"]
        with contextlib.suppress(MusterError):
            Rollout(wave, self._cluster, self._report).cordon(unverified)
        failures = {visit.step.node: recovery.explain(visit) for visit in wave.visits if visit.first_failure}
        self._cluster.announce("StepFailed", failures, is_warning=True)
        for visit in wave.visits:
            if visit.first_failure and not recovery.stops_the_roll(visit):
                self._report.warn(recovery.explain(visit))
        return {visit.host: recovery.explain(visit) for visit in wave.visits if recovery.stops_the_roll(visit)}

    def run_all(self, on_host: Callable[[OnHosts | Hook, Visit], str | None]) -> dict[str, str]:
        """The whole wave in this process, as playbooks/internal/wave.yml does it. `on_host` returns any error."""
        self._run_tasks(on_host)
        if not self.wave.went_wrong:
            return {}
        self.recover()
        self._run_tasks(on_host)
        return self.close()

    def _run_tasks(self, on_host: Callable[[OnHosts | Hook, Visit], str | None]) -> None:
        for task in phases.tasks_for(self.wave):
            if isinstance(task, OnController):
                self.run(task)
            for visit in phases.due(self.wave, task) if isinstance(task, OnHosts) else ():
                if isinstance(task, OnHosts) and (error := on_host(task, visit)):
                    self.fail(visit, task, error)
            for visit in phases.due(self.wave, task) if isinstance(task, CreateHook) else ():
                if isinstance(task, CreateHook):
                    self.end_hook(visit, task, on_host(task, visit))
            while isinstance(task, Hook) and (visits := phases.due(self.wave, task)):
                self.begin_hook(visits[0], task)
                if self.wave.hook_host:
                    self.end_hook(visits[0], task, on_host(task, visits[0]))

    def _stop_before_any_work(self) -> None:
        """A wave in which a node has failed begins no more work, apart from healing."""
        stopping = (visit for visit in self.wave.visits if not (visit.step.creates and not visit.began_work))
        if not self.wave.recovering and any(map(recovery.stops_the_roll, stopping)):
            for visit in self.wave.visits:
                visit.withdrawn |= visit.active and not visit.began_work and not visit.step.heals

    def _time_on_hosts(self, tasks: Sequence[Task]) -> int:
        """How long the first of these may take, up to the next that renews the lock itself."""
        on_hosts = takewhile(lambda task: isinstance(task, OnHosts), tasks)
        visits = self.wave.visits
        longest = max(map(_longest_wait, visits), default=0)
        return sum(phases.HOST_TIMEOUT + longest + phases.HOST_TIMEOUT_PER_NODE * len(visits) for _ in on_hosts)

    @contextlib.contextmanager
    def _noting_errors(self, visits: Sequence[Visit], task: str) -> Iterator[None]:
        try:
            yield
        except LockLost as error:
            self.wave.aborted = str(error)
            for visit in self.wave.visits:
                visit.withdrawn = True
        except MusterError as error:
            for visit in visits:
                self.fail(visit, phases.TASKS[task], str(error))


def _longest_wait(visit: Visit) -> int:
    """Ansible's `reboot` waits twice: for the boot, and for a test command."""
    if visit.step.patches:
        return max(visit.spec.wait_timeout, 2 * visit.spec.patching.reboot_timeout, visit.spec.patching.lock_timeout)
    return visit.spec.power_timeout if visit.step.verb == "power_on" or visit.step.creates else visit.spec.wait_timeout


def role_settings_for(visit: Visit) -> dict[str, Any]:
    """The kubelet role's __kubelet_pool, for the visit's step."""
    step = visit.step
    return {
        **visit.role_settings,
        "state": "absent" if step.work == "remove" else "present",
        # Should the host's variables have changed since the survey, the role refuses what would need a drain.
        "allow_upgrade": step.verb != "update",
        "in_wave": True,
        "await_confirmation": visit.keeps_last_good_files,
        "keep_failure": visit.spec.on_failure == "hold",
        "power_timeout": visit.spec.power_timeout,
    }
