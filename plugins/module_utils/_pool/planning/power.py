"""Which machines are switched on and off. The record has the intent first, so a killed run leaves none running."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..._labels import Taint
from ..model import Host, PoolPlan, PoolRecord, PowerState, Step, World

#: Tells Kubernetes that the node is off, so that its pods may start elsewhere and its volumes be detached.
OUT_OF_SERVICE = Taint("node.kubernetes.io/out-of-service", "nodeshutdown", "NoExecute")


def with_state(record: PoolRecord, machines: Iterable[str], state: PowerState) -> PoolRecord:
    """They move to the end, so that a machine which does not wake is the last to be tried again."""
    moved = dict.fromkeys(machines, state)
    return replace(record, power={**{key: old for key, old in record.power.items() if key not in moved}, **moved})


def with_those_that_are_off(
    hosts: Mapping[str, Host], records: Collection[PoolRecord], surveyed: Collection[str]
) -> dict[str, Host]:
    """A machine that is off on purpose is not unreachable. `surveyed` holds inventory names."""
    members = {key for record in records for key in record.members}
    found = dict(hosts)
    for record in records:
        for key, state in record.power.items():
            host = hosts.get(key)
            if host and key not in members and host.access in ("reachable", "unreachable"):
                is_off = host.access == "unreachable" or (state == "off" and host.name not in surveyed)
                found[key] = replace(host, access="off") if is_off else found[key]
    return found


def with_power_off(
    plans: Mapping[str, PoolPlan], stored: Mapping[str, PoolRecord], world: World
) -> dict[str, PoolPlan]:
    """A machine that retires is switched off, unless another pool takes it. So is one that was woken in vain."""
    records = {**stored, **{name: plan.record for name, plan in plans.items()}}
    joining = {step.machine for plan in plans.values() for step in plan.steps if step.verb == "join"}
    in_use = {key for record in records.values() for key in record.members}
    taken, result = joining | in_use, {}
    for name, plan in plans.items():
        record = plan.record
        can = "power_off" in record.spec.hooks and world.scope.visits_hosts
        kept = {
            key: state
            for key, state in record.power.items()
            if key in record.members
            or not world.scope.visits_hosts
            or (
                key not in in_use
                and world.host(key).access != "missing"
                and (state != "off" or key in record.spec.by_key)
            )
        }
        idle = [key for key, state in kept.items() if state in ("starting", "stopping") and key not in taken]
        idle = [key for key in idle if can and world.host(key).access != "hidden" and not world.host(key).maintenance]
        taken |= set(idle)
        waves = [
            tuple(replace(s, powers_off=can and s.work == "remove" and s.machine not in joining) for s in wave)
            for wave in plan.waves
        ]
        waves += [
            tuple(
                Step(name, "power_off", key, world.host(key).node, "", "no pool needs it", host=world.host(key).name)
                for key in idle
            )
        ]
        result[name] = replace(plan, record=replace(record, power=kept), waves=tuple(filter(None, waves)))
    return result


def waking(plans: Mapping[str, PoolPlan], world: World) -> tuple[list[Step], list[Step]]:
    """The machines that the plans need and that are not running, and others to try if one of those does not wake."""

    def step(pool: str, key: str) -> Step:
        return Step(
            pool, "power_on", key, world.host(key).node, "", "the pool needs a machine", host=world.host(key).name
        )

    needed = {
        each.machine: step(each.pool, each.machine)
        for plan in plans.values()
        for each in plan.steps
        if each.verb == "join" and each.work and not each.creates and world.host(each.machine).access != "reachable"
    }
    reserve = {
        key: step(pool, key)
        for pool in dict.fromkeys(each.pool for each in needed.values())
        for key in plans[pool].asleep
        if key not in needed
    }
    return list(needed.values()), list(reserve.values())
