"""A plan in the form that plays consume: which hosts to survey, and which to visit in what batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from .._pool.fleet import FleetPlan, in_rounds
from .._pool.model import PoolPlan, PoolRecord, Step, Wave, World
from .declared import role_settings

#: How many plays of waves the playbook has. Only a machine that leaves one pool for another needs the second.
ROUNDS = 2
_ENTRY_POINTS = {"": "", "apply": "main", "remove": "main", "restart": "restart"}


def to_survey(draft: FleetPlan, world: World) -> dict[str, dict[str, Any]]:
    """The role's settings for each host worth a look, by a plan that took every host to be well.

    A settled pool's spares are left in peace, and so are adopted nodes.
    """
    chosen: dict[str, dict[str, Any]] = {}

    def choose(plan: PoolPlan, machine: str) -> None:
        if world.host(machine).access == "reachable":
            chosen.setdefault(world.host(machine).name, role_settings(plan.record.spec, machine))

    taken = {machine for plan in draft.plans.values() for machine in plan.record.members}
    for plan in draft.plans.values():
        busy = {step.machine for step in plan.steps}
        for machine, member in plan.record.members.items():
            well = member.node in world.nodes and world.nodes[member.node].ready
            ours = not member.adopted or plan.record.spec.takeover
            if ours and (world.mode == "playbook" or machine in busy or not well):
                choose(plan, machine)
    for plan in draft.plans.values():
        for step in plan.steps:
            if step.verb == "join":
                choose(plan, step.machine)
    for plan in draft.plans.values():
        spec = plan.record.spec
        for machine in spec.candidates if _may_need_spares(plan, world) else ():
            if machine not in taken and (spec.takeover or world.host(machine).node not in world.nodes):
                choose(plan, machine)
    return chosen


def _may_need_spares(plan: PoolPlan, world: World) -> bool:
    spec = plan.record.spec
    nodes = [world.nodes.get(member.node) for member in plan.record.members.values() if member.counts]
    return spec.present and (
        any(step.verb == "join" for step in plan.steps)
        or bool(plan.adopted and spec.takeover)
        or not all(node and node.ready for node in nodes)
        or (world.mode == "playbook" and spec.upgrade_policy.max_surge.number > 0)
    )


def rounds(waves: Sequence[Wave], records: Mapping[str, PoolRecord], world: World) -> list[dict[str, Any]]:
    """For each play: its `hosts` in order, its batch `sizes`, and each host's `visit`."""
    plays, number = [], 0
    for group in in_rounds(waves)[:ROUNDS]:
        visits = {}
        for wave in group:
            for step in wave:
                visits[world.host(step.machine).name] = _visit(step, number, records[step.pool])
            number += 1
        if visits:
            plays.append({"hosts": list(visits), "sizes": [len(wave) for wave in group], "visit": visits})
    return plays


def _visit(step: Step, wave: int, record: PoolRecord) -> dict[str, Any]:
    settings = role_settings(record.spec, step.machine)
    # Should the host's variables have changed since the survey, the role refuses what would need a drain.
    settings.update(allow_upgrade=step.verb != "update", state="absent" if step.work == "remove" else "present")
    return {"wave": wave, "step": asdict(step), "tasks_from": _ENTRY_POINTS[step.work], "pool": settings}
