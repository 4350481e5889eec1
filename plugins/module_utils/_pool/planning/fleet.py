"""Plans several pools together, so that no machine is ever in two."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from ..._errors import MusterError
from ..._values import listed
from ..autoscaling.scale import Autoscaler, Workload
from ..model import PoolPlan, PoolRecord, Step, Wave, World
from ..options.spec import PoolSpec
from . import on_demand
from .choose import Others, TooFewMachines
from .marks import with_spec
from .plan import plan_pool
from .postpone import Postponed
from .power import with_power_off


@dataclass(frozen=True)
class FleetPlan:
    plans: dict[str, PoolPlan]
    #: The pools' waves, side by side.
    waves: tuple[Wave, ...]
    #: The steps that were left out of `waves`, to wait for a maintenance window.
    postponed: Postponed
    #: Whether any member is to retire, now or in a window.
    retires: bool

    @property
    def records(self) -> dict[str, PoolRecord]:
        return {name: plan.record for name, plan in self.plans.items()}

    @property
    def warnings(self) -> list[str]:
        return [warning for plan in self.plans.values() for warning in plan.warnings]

    @property
    def obstacles(self) -> list[str]:
        return [obstacle for plan in self.plans.values() for obstacle in plan.obstacles]


def plan_fleet(
    specs: Sequence[PoolSpec], stored: Mapping[str, PoolRecord], world: World, workload: Workload | None = None
) -> FleetPlan:
    """A pool that lacks machines until another has retired some goes after all the others."""
    records = {
        spec.name: with_spec(stored.get(spec.name), spec)
        for spec in specs
        if spec.present or spec.name in stored or (spec.on_demand and world.listings[spec.name].machines)
    }
    creating = {name: on_demand.with_listing(each, world) for name, each in records.items() if each.spec.on_demand}
    records, world = records | creating, on_demand.with_spares(world, creating.values())
    autoscaler = Autoscaler(list(records.values()), world, workload) if workload else None
    records.update(autoscaler.records if autoscaler else {})
    demand = Counter(key for record in {**stored, **records}.values() for key in record.spec.candidates)
    claims = {
        name: pool for pool, record in stored.items() for m in record.members.values() for name in (m.machine, m.node)
    }

    def plan_one(pool: str, freed: Mapping[str, str]) -> PoolPlan:
        held = {name: holder for name, holder in claims.items() if holder != pool and freed.get(name) != holder}
        others = Others(held, frozenset(freed), demand)
        plan = plan_pool(records[pool], world, others, autoscaler.requests.get(pool) if autoscaler else None)
        claims.update({name: pool for m in plan.record.members.values() for name in (m.machine, m.node)})
        claims.update({name: pool for step in plan.steps for name in (step.machine, step.node)})
        return plan

    first: dict[str, PoolPlan] = {}
    waiting = []
    for pool in sorted(records, key=lambda pool: (len(records[pool].spec.candidates) - records[pool].spec.size, pool)):
        try:
            first[pool] = plan_one(pool, {})
        except TooFewMachines:
            waiting.append(pool)
    freed = {
        name: pool
        for pool, plan in first.items()
        for step in plan.steps
        if step.verb == "retire" and step.work
        for name in (step.machine, step.node)
    }
    second = {pool: plan_one(pool, freed) for pool in waiting}
    retiring = [step for plan in (*first.values(), *second.values()) for step in plan.steps if step.verb == "retire"]
    _refuse_stranding(retiring, records, world)
    postponed = Postponed()
    first, second = (
        {pool: _due_now(plan, world, postponed) for pool, plan in each.items()} for each in (first, second)
    )
    plans = with_power_off({**first, **second}, stored, world)
    first, second = ({pool: plans[pool] for pool in each} for each in (first, second))
    waves = _side_by_side(first) + _side_by_side(second)
    return FleetPlan(dict(sorted(plans.items())), waves, postponed, bool(retiring))


def _refuse_stranding(retiring: Sequence[Step], records: Mapping[str, PoolRecord], world: World) -> None:
    """All pools' retirements count together, since a volume may have a copy in each."""
    going = {step.node for step in retiring}
    for pool, record in sorted(records.items()):
        own = [step for step in retiring if step.pool == pool and step.may_strand_volumes and step.node in world.nodes]
        objection = world.volumes.objection({step.node for step in own}, "abandon_volumes", going)
        if objection and not record.spec.abandon_volumes:
            titles = listed(step.title for step in own)
            raise MusterError(f"Pool '{pool}' cannot retire {titles}, because {objection} Nothing was changed.")


def _due_now(plan: PoolPlan, world: World, postponed: Postponed) -> PoolPlan:
    is_open = not plan.waves or world.window_is_open(plan.record.spec)
    waves = (tuple(step for step in wave if not postponed.takes(step, window_is_open=is_open)) for wave in plan.waves)
    return replace(plan, waves=tuple(filter(None, waves)))


def _side_by_side(plans: Mapping[str, PoolPlan]) -> tuple[Wave, ...]:
    columns = (plans[pool].waves for pool in sorted(plans))
    return tuple(tuple(step for wave in row for step in wave) for row in zip_longest(*columns, fillvalue=()))


def in_rounds(waves: Sequence[Wave]) -> list[list[Wave]]:
    """A play visits a host once, so a new round starts where a machine comes up again."""
    rounds: list[list[Wave]] = [[]]
    seen: set[str] = set()
    for wave in waves:
        machines = {step.machine for step in wave}
        if machines & seen:
            rounds.append([])
            seen = set()
        rounds[-1].append(wave)
        seen |= machines
    return rounds
