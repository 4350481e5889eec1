"""The tasks of the table that go with the hooks create and destroy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._pool.planning import on_demand, progress
from ..._values import listed
from .rollout import Rollout, by_pool
from .wave import Visit


def note_creating(run: Rollout, visits: Sequence[Visit]) -> None:
    """The plan has counted on the machines before these being destroyed, which may have failed."""
    for pool, own in by_pool(visits):
        record = run.cluster.record(pool)
        most, new = on_demand.most_machines(record.spec), [v for v in own if v.step.machine not in record.members]
        left = listed(key for key, member in record.members.items() if not member.counts)
        for visit in new[max(most - len(record.members), 0) :]:
            run.fail(visit, f"the pool may have {most} machines at most" + (left and f", and {left} is not destroyed"))
    run.update_records(
        [visit for visit in visits if visit.active],
        lambda record, own: on_demand.with_intent(record, (visit.step for visit in own), run.cluster.now()),
    )
    for visit in (visit for visit in visits if visit.active):
        record = run.cluster.record(visit.step.pool)
        visit.member = record.members[visit.step.machine]
        visit.role_settings["labels"] = record.spec.labels_for(visit.step.machine)
        visit.note_machines(record, [visit.step.machine])


def note_created(run: Rollout, visits: Sequence[Visit]) -> None:
    run.update_members(visits, lambda v: {"login": replace(v.login, host_key=run.cluster.host_key(v.step.machine))})


def note_destroying(run: Rollout, visits: Sequence[Visit]) -> None:
    """The autoscaler has weighed each volume itself. Any other machine is checked a last time."""
    for visit in (visit for visit in visits if not (visit.spec.abandon_volumes or visit.step.shrinks)):
        for name in run.cluster.nodes(visit.to_destroy):
            if objection := run.cluster.objection_to_losing(name):
                visit.to_destroy.remove(name)
                run.report.warn(f"{visit.spec.title} does not destroy {name}, because {objection}")
    run.update_records(
        visits,
        lambda record, own: progress.with_changes(record, {key: progress.OUT for v in own for key in v.to_destroy}),
    )


def note_destroyed(run: Rollout, visits: Sequence[Visit]) -> None:
    run.cluster.delete_nodes(run.cluster.nodes([name for visit in visits for name in visit.destroyed]))
    run.update_records(
        visits,
        lambda record, own: on_demand.without(record, [key for v in own for key in v.destroyed], run.cluster.now()),
    )
