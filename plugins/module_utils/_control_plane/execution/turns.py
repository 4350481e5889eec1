"""Takes each Turn through the pools' table of phases, as a wave of one host."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..._cluster import rolls
from ..._cluster.drain import refuse_losses, targets_of, tenants
from ..._cluster.nodes import Patch, find_nodes
from ..._cluster.store import PoolSummary
from ..._module import Result
from ..._pool.describe import wave_title
from ..._pool.model import PLAYBOOK, Node, PoolRecord
from ..._pool.model import Step as NodeStep
from ..._pool.options.hooks import ROLL
from ..._pool.options.names import OWN
from ..._pool.planning.postpone import Postponed
from ..._run.state import PlannedWave, RunProgress, RunSettings, RunState
from ..._run.waves.backend import LiveBackend
from ..._run.waves.phases import HOST_TIMEOUT
from ..._run.waves.wave_tasks import WaveTasks, refuse_to_go_on
from ..config.spec import CONTROL_PLANE
from ..in_cluster import records
from ..planning.plan import Plan
from ..planning.steps import Share, Turn
from ..planning.turns import record_with_no_node, refuse_losing_the_quorum
from .run import ClusterRun

#: How long the Lease is kept for the work between the turns: a backup, images, and hosts that join.
TIME_ON_HOSTS = 2 * HOST_TIMEOUT


def refuse_drains(run: ClusterRun, steps: Sequence[NodeStep]) -> None:
    nodes = find_nodes(run.cluster, [each.node for each in steps])
    targets = targets_of(steps, {CONTROL_PLANE: run.operation.record.spec}, nodes)
    refuse_losses(tenants(run.cluster, targets), targets)


def note_intent(run: ClusterRun, steps: Sequence[NodeStep]) -> None:
    """Under the Lease, before any host changes."""
    refuse_drains(run, steps)
    records.save_phases(run.cluster, run.operation.record)
    if any(step.extra_work for step in steps):
        rolls.begin(run.cluster, run.operation.cluster.api.extra_work)


def prepare(run: ClusterRun, plan: Plan) -> None:
    """Sets up the state that the table of phases works from."""
    declared, waves = run.declaration, run.waves
    waves.clear()
    waves.settings.write(
        RunSettings(PLAYBOOK, declared.cluster, run.holder, ignore_windows=declared.ignore_windows, control_plane=True)
    )
    waves.progress.write(
        RunProgress(hook_files={CONTROL_PLANE: {**declared.hook_files, ROLL: declared.extra_work.tasks}})
    )
    waves.postponed.write(Postponed())
    if any(isinstance(step, Turn) for step in plan.steps):
        waves.records[CONTROL_PLANE] = (PoolSummary(CONTROL_PLANE, OWN, (), {}, 0), run.operation.record)


def were_postponed(waves: RunState) -> bool:
    """A window may close during a round."""
    return bool(waves.postponed.read().nodes)


class _OfTheControlPlane(LiveBackend):
    def save(self, record: PoolRecord) -> None:
        entry, current = self._records[CONTROL_PLANE]
        if record != current:
            records.save_phases(self._cluster, record)
            self._records[CONTROL_PLANE] = (entry, record)

    def has_more_to_check(self) -> bool:
        return True


class WithNoNode(LiveBackend):
    """For a step that has no node, and may have no API. All that must outlast the run is with what it changes."""

    def __init__(self, record: PoolRecord) -> None:
        self._record = record

    def now(self) -> float:
        return time.time()

    def record(self, pool: str) -> PoolRecord:
        return self._record

    def nodes(self, names: Collection[str]) -> dict[str, Node]:
        return {}

    def edit_nodes(self, found: Iterable[Node], decide: Callable[[Node], Patch]) -> dict[str, Node]:
        return {}

    def has_more_to_check(self) -> bool:
        return False

    def renew_lock(self, seconds: int) -> None: ...

    def save(self, record: PoolRecord) -> None: ...

    def remove_tokens(self, names: Collection[str]) -> None: ...

    def announce(self, reason: str, messages: Mapping[str, str], *, is_warning: bool = False) -> None: ...


class TurnTasks(WaveTasks):
    """All of the control plane is in the play, so that one host can stand in for another."""

    def __init__(self, run: ClusterRun, number: int | None) -> None:
        """`number` is that of the step to start. None goes on with the one that has been started."""
        self._run, self._round = run, run.state.round.read()
        self._number = self._round.turn if number is None else number
        turn = self._round.plan.steps[self._number]
        if not isinstance(turn, Turn):
            raise AssertionError(f"{turn} is no turn")
        self._turn = turn
        backend = (
            _OfTheControlPlane(run.cluster, run.lease, run.waves.records, run.report)
            if turn.step.node
            else WithNoNode(record_with_no_node(self._round.operation))
        )
        super().__init__(run.waves, run.waves.settings.read(), backend, run.report)

    def start(self, play: str, host: str) -> Result:
        run, turn, operation = self._run, self._turn, self._round.operation
        refuse_to_go_on(self.state)
        must_wait = were_postponed(self.state) and (turn.step.needs_window or isinstance(turn, Share))
        if turn.takes_down and not must_wait:
            refuse_losing_the_quorum(
                operation, turn, [run.state.seen(each).observation for each in operation.planned_hosts]
            )
        if self._round.holds_lease and not turn.step.node:
            run.lease.renew(TIME_ON_HOSTS)
        run.state.round.write(replace(self._round, turn=self._number))
        steps = () if must_wait and isinstance(turn, Share) else (turn.step,)
        self._begin(PlannedWave(0, steps, {turn.step.machine: turn.hosts[0]}))
        with self.state.wave.edit() as wave:
            for visit in wave.visits:
                visit.role, visit.stand_in = "control_plane", turn.stand_in
                # Hooks run for a host, with its variables.
                if visit.host not in operation.cluster.snapshot.hosts:
                    visit.spec = replace(visit.spec, hooks={})
        if wave.visits and turn.step.node:
            turns = [each for each in self._round.plan.steps if isinstance(each, Turn) and each.step.node]
            run.report.progress(wave_title(turns.index(turn) + 1, len(turns), steps, None))
        return {}
