"""The controller's part of playbooks/internal/wave.yml: each method is one task, in a process of its own."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..._clients.kubernetes import Cluster
from ..._cluster import history
from ..._cluster.lock import Lock
from ..._errors import MusterError
from ..._host import checks
from ..._module import Reporter, Result
from ..._pool.created import Login
from ..._pool.describe import wave_title
from ..._values import listed
from ..state import PlannedWave, RunSettings, RunState
from . import phases, recovery
from .backend import Backend, LiveBackend
from .phases import TASKS, CreateHook, Hook, OnController
from .runner import WaveRunner
from .wave import WaveState

#: The play of waves that comes before the plan is final.
WAKE = "wake"
_NO_CAUSE = "a host or a delegate is unreachable, or a file could not be included; see above"


@dataclass
class WaveTasks:
    """What the waves of the pools and of the control plane have in common."""

    state: RunState
    settings: RunSettings
    backend: Backend
    report: Reporter

    @contextlib.contextmanager
    def runner(self) -> Iterator[WaveRunner]:
        with self.state.wave.edit() as wave:
            yield WaveRunner(wave, self.backend, self.report)

    def start(self, play: str, host: str) -> Result:
        raise NotImplementedError

    def _begin(self, planned: PlannedWave) -> WaveState:
        with self.state.postponed.edit() as postponed:
            runner = WaveRunner.start(
                planned.steps,
                self.backend,
                self.report,
                postponed=postponed,
                ignore_windows=self.settings.ignore_windows,
                host_names=planned.host_names,
                hook_files=self.state.progress.read().hook_files,
            )
        self.state.wave.write(runner.wave)
        return runner.wave

    def run(self, name: str) -> Result:
        task = TASKS[name]
        if not isinstance(task, OnController):
            raise AssertionError(f"{name} is not a task for the controller")
        with self.runner() as runner:
            ran = runner.run(task)
            if name == "admit":
                self.state.postponed.write(runner.wave.postponed)
            passed = any(visit.active for visit in runner.wave.visits)
        return {"changed": task.changes and passed} if ran else {"skipped": True}

    def note_failure(self, name: str, host: str, cause_for: Callable[[str], str | None]) -> Result:
        """For a hook this runs once, for whichever host comes first, and notes the failure of the one that ran it."""
        task = TASKS[name]
        with self.runner() as runner:
            if isinstance(task, Hook):
                if visit := runner.wave.visit(host if isinstance(task, CreateHook) else runner.wave.hook_host):
                    runner.end_hook(visit, task, cause_for(visit.host) or _NO_CAUSE)
            elif visit := runner.wave.visit(host):
                runner.fail(visit, task, self.state.causes.pop(host, "") or cause_for(host) or _NO_CAUSE)
        return {}

    def begin_hook(self, name: str, host: str) -> Result:
        with self.runner() as runner:
            for visit in phases.due(runner.wave, _hook(name)):
                if visit.host == host:
                    runner.begin_hook(visit, _hook(name))
                    if runner.wave.hook_host and visit.hook_files.get(_hook(name).hook) is None:
                        runner.end_hook(visit, _hook(name), "its file was not found")
        return {}

    def end_hook(self, name: str, host: str) -> Result:
        with self.runner() as runner:
            if runner.wave.hook_host == host and (visit := runner.wave.visit(host)):
                runner.end_hook(visit, _hook(name))
        return {}

    def note_machine(self, host: str, variables: object) -> Login | None:
        """Takes what the create hook has set muster_machine to."""
        task = _hook("create")
        with self.runner() as runner:
            for visit in (visit for visit in phases.due(runner.wave, task) if visit.host == host):
                try:
                    if task.hook not in visit.hook_files:
                        raise MusterError("its file was not found")
                    visit.login = Login.parse(variables, "muster_machine")
                except MusterError as error:
                    runner.end_hook(visit, task, str(error))
                    return None
                runner.end_hook(visit, task)
                return visit.login
        return None

    def end_round(self, name: str) -> Result:
        """After the hosts have had their turns at a hook."""
        with self.runner() as runner:
            runner.note_cut_hook(_hook(name))
        return {}

    def recover(self) -> Result:
        with self.runner() as runner:
            runner.recover()
        return {}

    def close(self) -> Result:
        with self.runner() as runner:
            errors = runner.close()
        if errors:
            self.stop(errors)
        return {}

    def stop(self, errors: dict[str, str]) -> None:
        with self.state.progress.edit() as progress:
            progress.errors = errors

    def report_errors(self, host: str) -> Result:
        """Each error fails its own host. One whose host has left the play fails those that are still there."""
        gone = [visit.host for visit in self.state.wave.read().visits if visit.left_the_play or visit.stand_in == host]
        if own := [text for name, text in self.state.progress.read().errors.items() if name in (host, *gone)]:
            raise MusterError("\n".join(own))
        return {}


class PoolWaves(WaveTasks):
    def __init__(self, state: RunState, settings: RunSettings, cluster: Cluster, report: Reporter) -> None:
        self.cluster, self._lock = cluster, Lock(cluster, settings.holder)
        super().__init__(state, settings, LiveBackend(cluster, self._lock, state.records, report), report)

    def start(self, play: str, host: str) -> Result:
        planned = self.state.planned_waves[f"{play} {self.state.plays[play].wave_of(host)}"]
        with self._lock.released_on_failure():
            refuse_to_go_on(self.state)
            wave = self._begin(self._while_needed(planned) if play == WAKE else planned)
        if steps := tuple(visit.step for visit in wave.visits):
            waking = steps[0].verb == "power_on" and f"Powering on {listed(visit.host for visit in wave.visits)}"
            waves = self.state.progress.read().waves
            self.report.progress(waking or wave_title(planned.number, waves, steps, self._time_left(planned)))
        starts_pods = any(step.work == "apply" and step.wait for step in steps)
        if starts_pods and planned.number == 1 and (line := checks.skipped(checks.subjects(self.cluster))):
            self.report.progress(f"  {line}")
        return {}

    def _while_needed(self, planned: PlannedWave) -> PlannedWave:
        """The machines after the first wave stand by for those that do not wake, or turn out to be unfit."""
        lacking = Counter(self.state.progress.read().woken)
        for number in range(planned.number - 1):
            earlier = self.state.planned_waves[f"{WAKE} {number}"]
            for step in earlier.steps:
                found = self.state.surveys.get(earlier.host_names[step.machine])
                lacking[step.pool] -= bool(found and found.access == "reachable" and not found.problems)
        return replace(planned, steps=tuple(step for step in planned.steps if lacking[step.pool] > 0))

    def _time_left(self, planned: PlannedWave) -> float | None:
        """If the waves that are left take as long as those before."""
        with self.state.progress.edit() as progress:
            progress.began = progress.began or time.monotonic()
        done = planned.number - 1
        return (time.monotonic() - progress.began) / done * (progress.waves - done) if done else None

    def stop(self, errors: dict[str, str]) -> None:
        super().stop(errors)
        history.end(self.cluster, self.settings.holder, self.report.shown(next(iter(errors.values()))))
        # If the API server is what failed, that is the error to report, and the Lease expires.
        with contextlib.suppress(MusterError):
            self._lock.release()


def refuse_to_go_on(state: RunState) -> None:
    """Ansible goes on to the next batch when a hook ends the part of every host in this one, as `end_host` does."""
    if errors := state.progress.read().errors:
        raise MusterError(next(iter(errors.values())))
    wave = state.wave.read() if state.wave.exists() else WaveState([])
    if failures := [recovery.explain(visit) for visit in wave.visits if recovery.stops_the_roll(visit)]:
        raise MusterError(failures[0])
    if wave.aborted:
        raise MusterError(wave.aborted)
    if cut := wave.unfinished:
        raise MusterError(
            f"The wave of {listed(visit.step.title for visit in cut)} was cut short, so the roll stops here. If a hook "
            "has a `meta` task that ends its host or batch, take that out. Then run again."
        )


def _hook(name: str) -> Hook:
    task = TASKS[name]
    if not isinstance(task, Hook):
        raise AssertionError(f"{name} is not a hook")
    return task
