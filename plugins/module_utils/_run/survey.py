"""Which hosts a run looks at before it plans."""

from __future__ import annotations

from typing import Any

from .._pool.model import PoolPlan, World
from .._pool.options.policy import as_option
from .._pool.planning.fleet import FleetPlan
from .declared import role_settings


def to_survey(draft: FleetPlan, world: World) -> dict[str, dict[str, Any]]:
    """The role's settings for each host worth a look, by a plan that took every host to be well.

    Adopted nodes are not asked, nor the spares of a pool that has all its members.
    """
    chosen: dict[str, dict[str, Any]] = {}

    def choose(plan: PoolPlan, machine: str) -> None:
        record, member = plan.record, plan.record.members.get(machine)
        has_no_host = record.spec.on_demand and not (member and member.counts and not member.awaits_machine)
        if world.host(machine).access == "reachable" and not has_no_host:
            settings = record.spec.host_settings if world.scope.rolls else record.proven or record.spec.host_settings
            wanted = role_settings(record.spec, machine, settings)
            if world.extra_work.kind == "patch" and member and member.counts:
                wanted.update(
                    patching=as_option(record.spec.patching), only_packages=member.adopted and not record.spec.takeover
                )
            chosen.setdefault(world.host(machine).name, wanted)

    taken = {machine for plan in draft.plans.values() for machine in plan.record.members}
    for plan in draft.plans.values():
        busy = {step.machine for step in plan.steps}
        for machine, member in plan.record.members.items():
            well = member.node in world.nodes and world.nodes[member.node].ready
            ours = not member.adopted or plan.record.spec.takeover
            # Its host may be switched off, and need not be waited for.
            if (
                member.maintenance
                and (world.host(machine).maintenance or not world.scope.rolls)
                and machine not in busy
            ):
                continue
            if world.extra_work.kind == "patch" or (ours and (world.scope.rolls or machine in busy or not well)):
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
        or (world.scope.rolls and spec.upgrade_policy.max_surge.number > 0)
    )
