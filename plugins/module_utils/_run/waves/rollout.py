"""The tasks of the table that change something in the cluster: the record, cordons, pods, labels and taints."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._cluster.drain import Target, targets_of
from ..._cluster.lock import LockLost
from ..._cluster.nodes import Patch
from ..._cluster.store import RecordLost
from ..._errors import MusterError
from ..._module import Reporter
from ..._pool.model import Node, Owner, PhaseName, PoolRecord
from ..._pool.options.hooks import ON_DEMAND, POWER
from ..._pool.options.windows import is_open
from ..._pool.planning import marks, progress
from ..._values import listed
from .backend import Backend
from .wave import Failure, Visit, WaveState

#: How long a node gets to come back from healing, or a passing fault elsewhere to clear.
SHORT_WAIT = 60


@dataclass
class Rollout:
    """What a task on the controller works with."""

    wave: WaveState
    cluster: Backend
    report: Reporter
    phase: PhaseName = ""

    def fail(self, visit: Visit, cause: str) -> None:
        visit.failure = visit.failure or Failure(self.phase, cause)

    def nodes(self, visits: Iterable[Visit]) -> dict[str, Node]:
        return self.cluster.nodes([visit.step.node for visit in visits])

    def cordon(self, visits: Iterable[Visit]) -> None:
        self.cluster.edit_nodes(self.nodes(visits).values(), marks.cordon)

    def announce(self, reason: str, visits: Iterable[Visit]) -> None:
        """As an Event on each Node."""
        said = {visit.step.node: visit.muster_step("") for visit in visits}
        self.cluster.announce(reason, {node: f"{each['action']}: {each['reason']}" for node, each in said.items()})

    def update_records(self, visits: Iterable[Visit], change: Callable[[PoolRecord, list[Visit]], PoolRecord]) -> None:
        for pool, own in by_pool(visits):
            try:
                if pool not in self.wave.lost_records:
                    self.cluster.save(change(self.cluster.record(pool), own))
            except RecordLost as error:
                self.wave.lost_records.add(pool)
                # A node that is being put back in service must get there, record or no record.
                for visit in self.wave.visits:
                    if visit.step.pool == pool and not self.wave.recovering:
                        self.fail(visit, str(error))
                if self.wave.recovering:
                    self.report.warn(str(error))

    def update_members(self, visits: Iterable[Visit], fields: Callable[[Visit], Mapping[str, Any]]) -> None:
        self.update_records(
            visits, lambda record, own: progress.with_changes(record, {v.step.machine: fields(v) for v in own})
        )


def by_pool(visits: Iterable[Visit]) -> Iterator[tuple[str, list[Visit]]]:
    pools: dict[str, list[Visit]] = {}
    for visit in visits:
        pools.setdefault(visit.step.pool, []).append(visit)
    return iter(pools.items())


def _active(visits: Iterable[Visit]) -> list[Visit]:
    return [visit for visit in visits if visit.active]


def admit(run: Rollout, visits: Sequence[Visit]) -> None:
    """Refuses what can be refused while the nodes are untouched, and notes how they are, to compare with later."""
    if run.wave.recovering:
        return
    for visit in visits:
        is_open_now = run.wave.ignore_windows or is_open(visit.spec.windows, run.cluster.now())
        visit.withdrawn = run.wave.postponed.takes(visit.step, window_is_open=is_open_now)
        missing = sorted(set(visit.spec.hooks) - set(visit.hook_files) - {*POWER, *ON_DEMAND})
        if missing and visit.active and not visit.step.heals:
            run.fail(visit, f"the file of its {missing[0]} hook, {visit.spec.hooks[missing[0]]}, was not found")
    for _, own in by_pool(_active(visits)):
        _await_room(run, own)
    visits = _active(visits)
    nodes = run.nodes(visits)
    for visit in visits:
        visit.node = nodes.get(visit.step.node)
    for visit in visits:
        try:
            run.cluster.refuse_losses(_targets([visit], nodes))
        except MusterError as refusal:
            run.fail(visit, str(refusal))
    _note_owners(run, [v for v in _active(visits) if v.node and v.node.ready and v.step.verb != "join"])
    hooked = [visit for visit in _active(visits) if "before_drain" in visit.spec.hooks and visit.step.verb != "fence"]
    run.update_records(hooked, lambda record, own: progress.entering(record, (v.step.machine for v in own), "admit"))


def _note_owners(run: Rollout, visits: Sequence[Visit]) -> None:
    """What an interrupted run noted still counts, since the pods that it evicted are no longer there to be seen."""
    found = run.cluster.owners_on([visit.step.node for visit in visits])
    for visit in visits:
        earlier = visit.member.owners if visit.member else ()
        owners: dict[str, Owner] = {str(owner): owner for owner in (*found[visit.step.node], *earlier)}
        visit.owners = tuple(sorted(owners.values()))


def _await_room(run: Rollout, visits: Sequence[Visit]) -> None:
    """Nodes may have broken since the plan was made, so one pool's budget is checked again against the cluster."""
    visits = [visit for visit in visits if visit.step.min_available and not visit.step.dead]
    if not visits:
        return
    spec, going = visits[0].spec, {visit.step.node for visit in visits}
    members = {member.node for member in run.cluster.record(spec.name).members.values() if member.counts}
    needed, down = max(visit.step.min_available or 0 for visit in visits), ""
    for _ in run.cluster.wait(min(SHORT_WAIT, spec.wait_timeout), pause=2):
        available = members & run.cluster.available_nodes()
        if not going & available or len(available - going) >= needed:
            return
        if not down:
            run.report.progress(f"  waiting for {listed(sorted(members - available))} to be available")
        down = listed(sorted(members - available))
    for visit in visits:
        run.fail(
            visit,
            f"the pool must keep {needed} nodes available, and with {down} unavailable it cannot spare "
            f"{listed(sorted(going))}",
        )


def _targets(visits: Iterable[Visit], nodes: Mapping[str, Node]) -> dict[str, Target]:
    visits = list(visits)
    return targets_of((visit.step for visit in visits), {visit.step.pool: visit.spec for visit in visits}, nodes)


def _remembered(visit: Visit) -> dict[str, Any]:
    """What a later run needs to finish the visit."""
    step = visit.step
    fields = {"drained": step.drains or bool(visit.member and visit.member.drained), "awaited": visit.was_working}
    # A quiet change to many nodes at once would overfill the record.
    if step.min_available is None and not step.canary:
        return fields
    return {**fields, "owners": () if step.may_strand_pods else visit.owners}


def drain(run: Rollout, visits: Sequence[Visit]) -> None:
    for _, own in by_pool(visits):
        # The hook may have taken long enough for another node to break.
        if "before_drain" in own[0].spec.hooks:
            _await_room(run, own)
    run.update_members(_active(visits), _remembered)
    if not all(visit.active for visit in visits) and not run.wave.recovering:
        visits = [visit for visit in _active(visits) if visit.step.heals]
    nodes = run.nodes(visits)
    targets = _targets(visits, nodes)
    for visit in visits:
        visit.out_of_service = True
    run.cluster.edit_nodes(nodes.values(), marks.cordon)
    run.announce("Draining", visits)
    try:
        if targets:
            run.cluster.drain(targets)
    except LockLost:
        raise
    except MusterError as error:
        blamed = run.cluster.undrained([name for name, target in targets.items() if not target.dead]) or targets
        for visit in visits:
            if visit.step.node in blamed:
                run.fail(visit, str(error))
    for visit in visits:
        visit.drained_at = run.cluster.now()


def begin_work(run: Rollout, visits: Sequence[Visit]) -> None:
    def record_intent(record: PoolRecord, own: list[Visit]) -> PoolRecord:
        remembered = {visit.step.machine: _remembered(visit) for visit in own if visit.step.verb != "retire"}
        record = progress.before_work(record, (visit.step for visit in own))
        return progress.with_changes(record, remembered)

    if not run.wave.recovering:
        run.update_records(visits, record_intent)
    nodes = run.nodes(visit for visit in visits if visit.step.work and visit.step.verb != "join")
    run.announce("ChangingHost", (visit for visit in _active(visits) if visit.step.changes_the_host))
    for visit in _active(visits):
        visit.began_work, visit.restarted, visit.began_at = True, False, visit.began_at or run.cluster.now()
        visit.heartbeat = nodes[visit.step.node].heartbeat if visit.step.node in nodes else ""


def _mark(run: Rollout, visits: Sequence[Visit], nodes: Mapping[str, Node]) -> dict[str, Node]:
    by_node = {visit.step.node: visit for visit in visits}
    records = {pool: run.cluster.record(pool) for pool, _ in by_pool(visits)}

    def decide(node: Node) -> Patch:
        step = by_node[node.name].step
        record = records[step.pool]
        member = record.members[step.machine]
        if step.verb == "retire":
            return marks.release_patch(node, member, record) if member.adopted else {}
        return marks.member_patch(node, member, record, drained=step.drains)

    return {**nodes, **run.cluster.edit_nodes((nodes[name] for name in by_node if name in nodes), decide)}


def register(run: Rollout, visits: Sequence[Visit]) -> None:
    """DaemonSets go by labels that a kubelet may not give itself, so those come before the node is verified."""
    nodes = _mark(run, visits, run.nodes(visits))
    gated = {visit.step.node for visit in visits if "before_uncordon" in visit.spec.hooks}
    run.cluster.edit_nodes((node for name, node in nodes.items() if name in gated), marks.cordon)


def uncordon(run: Rollout, visits: Sequence[Visit]) -> None:
    nodes = _mark(run, [visit for visit in visits if not visit.undoing], run.nodes(visits))
    # A retiring node that could not be cleaned stays cordoned. An adopted one goes back to its owner.
    staying = [v for v in visits if v.step.verb != "retire" or (v.member and v.member.adopted)]
    staying = [visit for visit in staying if visit.step.verb != "maintenance"]
    run.cluster.edit_nodes((nodes[v.step.node] for v in staying if v.step.node in nodes), marks.uncordon)
    run.cluster.delete_nodes([v.step.node for v in visits if v.step.work == "remove" and v.step.node in nodes])
    for visit in visits:
        visit.out_of_service = False


def _with_spares_unverified(record: PoolRecord, _visits: Sequence[Visit]) -> PoolRecord:
    fields = {"phase": "verify", "failed": record.spec.host_settings.identity}
    return progress.with_changes(record, {key: fields for key, m in record.members.items() if m.surge and m.counts})


def close_spares(run: Rollout, visits: Sequence[Visit]) -> None:
    """The pods that did not come back may have moved to a spare that joined for this roll, and so has the change."""
    for pool, own in by_pool(visits):
        record, spec = run.cluster.record(pool), own[0].spec
        spares = [member.node for member in record.members.values() if member.surge and member.counts]
        run.update_records(own, _with_spares_unverified)
        nodes = run.cluster.nodes(spares)
        run.cluster.edit_nodes(nodes.values(), marks.cordon)
        try:
            if nodes:
                run.report.warn(f"{listed(nodes)} joined with the same change, and is drained until a run verifies it.")
                run.cluster.drain({name: Target(spec.drain, node.ready, dead=False) for name, node in nodes.items()})
        except LockLost:
            raise
        except MusterError as error:
            run.report.warn(str(error))
            for visit in own:
                visit.to_destroy.clear()


def _note_extra_work(run: Rollout, visits: Sequence[Visit]) -> None:
    done = {visit.step.node: work for visit in visits if (work := visit.step.extra_work)}
    run.cluster.edit_nodes(
        run.cluster.nodes(done).values(),
        lambda node: {"metadata": {"annotations": {done[node.name].annotation: done[node.name].began}}},
    )


def confirm(run: Rollout, visits: Sequence[Visit]) -> None:
    if run.wave.recovering:
        run.update_members(visits, lambda visit: {k: v for k, v in progress.AT_REST.items() if k != "owners"})
        for visit in (each for each in visits if each.recovery == "rolled_back" and each.step.node):
            visit.suspect_pods = tuple(run.cluster.pods_started_since(visit.step.node, visit.began_at))
    else:
        _note_extra_work(run, visits)
        run.update_records(visits, lambda record, own: progress.after_success(record, (v.step for v in own)))
    run.announce("StepPassed", visits)
    for visit in visits:
        visit.passed = True
