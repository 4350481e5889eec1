"""Runs a set: a thread for each job that is under way, started the moment that its needs have succeeded."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ..._clients.kubernetes import ApiError, Unreachable
from ..._errors import MusterError
from ..._module import Reporter
from ..files.transfers import NotCollected
from ..following.views import JobView
from ..manifests.manifest import Setting
from ..options.sets import SetSpec
from ..reporting import results
from ..reporting.outcome import Outcome
from ..reporting.screen import Screen
from . import plan
from .execute import Execution, Site
from .graph import JobQueue

#: The Job controller starts a few jobs a second. Jobs beyond this many with no pod yet are held back, or they would
#: spend their start_timeout in its queue.
MOST_UNPLACED = 100

Inbox = queue.SimpleQueue[Callable[[], None]]


@dataclass
class _Listener:
    """Carries one job's news to the thread that owns the schedule."""

    runner: Runner
    name: str
    was_placed: bool = False

    def placed(self) -> None:
        if not self.was_placed:
            self.was_placed = True
            self.runner.inbox.put(lambda: self.runner.unplaced.discard(self.name))

    def finished(self, result: Outcome, uid: str) -> None:
        self.placed()
        self.runner.inbox.put(lambda: self.runner.note_result(self.name, result, uid))


class Runner:
    def __init__(self, wanted: SetSpec, site: Site | None, screen: Screen, report: Reporter, tail_limit: int) -> None:
        self._specs = {spec.name: spec for spec in wanted.jobs}
        self._execution = partial(Execution, site=site, screen=screen, report=report, tail_limit=tail_limit)
        self._results: dict[str, tuple[Outcome, str]] = {}
        self._under_way: set[str] = set()
        self.schedule = JobQueue(wanted.needs, wanted.max_parallel, wanted.fail_fast)
        self.inbox: Inbox = queue.SimpleQueue()
        self.unplaced: set[str] = set()
        self.executions: dict[str, Execution] = {}
        #: What kept a job from starting or from being followed, by its name.
        self.errors: dict[str, MusterError] = {}

    def run(self, settings: Mapping[str, Setting], existing: Mapping[str, JobView]) -> None:
        while True:
            while len(self.unplaced) < MOST_UNPLACED and self.inbox.empty() and (name := self.schedule.take()):
                self._start(name, settings[name], existing.get(name))
            if not self._under_way:
                return
            self.inbox.get()()

    def note_result(self, name: str, result: Outcome, uid: str, *, is_whole: bool = True) -> None:
        if name not in self._results:
            self._results[name] = (result, uid)
            self.schedule.finish(name, is_whole and result.status != "failed")

    def _start(self, name: str, setting: Setting, existing: JobView | None) -> None:
        spec = self._specs[name]
        needed = {need: self._results[need][0] for need in spec.needs}
        inputs = {need: result.outputs for need, result in needed.items()}
        after = {need: self._results[need][1] for need in spec.needs}
        step = plan.decide(spec, replace(setting, inputs=inputs, after=after), existing)
        execution = self.executions[name] = self._execution(step)
        self._under_way.add(name)
        self.unplaced.add(name)

        def work() -> None:
            failure = None
            try:
                for need in (need for need in needed if step.takes_inputs and needed[need].lacks_outputs):
                    raise results.without_inputs(spec, need, needed[need])
                execution.run(_Listener(self, name))
            except BaseException as error:
                failure = error
            self.inbox.put(lambda: self._end(name, failure))

        threading.Thread(target=work, daemon=True).start()

    def _end(self, name: str, failure: BaseException | None) -> None:
        execution = self.executions[name]
        self._under_way.remove(name)
        self.unplaced.discard(name)
        if failure:
            if not isinstance(failure, MusterError):
                raise failure
            self.errors[name] = failure
            lost = isinstance(failure, (Unreachable, ApiError))
            if lost:
                self.schedule.halt()
            if execution.outcome.status not in ("succeeded", "failed"):
                may_exist = isinstance(failure, (Unreachable, NotCollected)) or (lost and execution.job)
                execution.outcome = Outcome("failed", "Interrupted" if may_exist else "Refused")
        self.note_result(name, execution.outcome, "", is_whole=not failure)
