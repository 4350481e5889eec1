"""Shows a plan before it is carried out."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from .._cluster.marking import unmarked, would_change
from .._cluster.records import Records
from .._module import Reporter, Result
from .._pool.describe import diff, plan_table
from .._pool.model import PoolPlan, Step, World, called
from .._pool.planning import marks, power
from .._pool.planning.fleet import FleetPlan
from .._reports import Planned
from .._values import listed
from .waves import phases
from .waves.wave import Visit, WaveState


def present(fleet: FleetPlan, records: Records, world: World, report: Reporter, *, check_mode: bool) -> Result:
    at_once, diffs = [], []
    for name, plan in fleet.plans.items():
        drifted = [node.name for node in unmarked(plan, world.nodes) if node.name not in plan.adopted]
        titles = {member.node: called(world.host(key).name, member.node) for key, member in plan.record.members.items()}
        at_once += [
            (name, "adopt", [titles.get(node, node) for node in plan.adopted], "already in the cluster"),
            *(
                (name, "label", [titles[node] for node in nodes], why)
                for why, nodes in _by_difference(plan, world, set(drifted)).items()
            ),
            (name, "uncordon", [titles.get(node, node) for node in plan.uncordon], "left by an interrupted run"),
        ]
        if would_change(plan, records, world.nodes):
            diffs.append(diff(records.own.get(name), plan.record, drifted))
    report.plan += [Planned(f"pool {pool}", verb, nodes, why) for pool, verb, nodes, why in at_once if nodes]
    report.plan += [_planned(step, world) for wave in fleet.waves for step in wave]
    waves = [tuple(replace(s, reason=s.reason + _planned(s, world).restarts_in_words) for s in w) for w in fleet.waves]
    if table := plan_table(waves, at_once):
        report.progress(table)
    for plan in fleet.plans.values():
        for line in (
            *plan.notes,
            *(_extras(plan) if check_mode else ()),
            *_of_a_patch(plan, world, check_mode=check_mode),
        ):
            report.progress(line)
    for warning in (*_host_warnings(fleet, world), *fleet.warnings):
        report.warn(warning)
    return {"changed": bool(diffs or fleet.waves), "diff": diffs}


def _planned(step: Step, world: World) -> Planned:
    """What a machine starts as it joins is no restart."""
    restarts = world.host(step.machine).restarts if step.work == "apply" and step.verb != "join" else ()
    restarts = ("containerd", "kubelet") if step.work == "restart" else restarts
    return Planned(f"pool {step.pool}", step.action, [step.host or step.machine], step.reason, restarts, step.drains)


def _by_difference(plan: PoolPlan, world: World, drifted: Collection[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for member in (member for member in plan.record.members.values() if member.node in drifted):
        node = world.nodes[member.node]
        patch = marks.member_patch(node, member, plan.record) if member.counts else {}
        groups.setdefault(listed(marks.differences(node, patch), 3) or "labels or taints differ", []).append(node.name)
    return groups


def _host_warnings(fleet: FleetPlan, world: World) -> list[str]:
    """What the surveys found on members and on machines that join, each said once."""
    hosts: dict[str, list[str]] = {}
    for plan in fleet.plans.values():
        for machine in sorted({*plan.record.members, *(step.machine for step in plan.steps)}):
            for warning in world.host(machine).warnings:
                hosts.setdefault(warning, []).append(world.host(machine).name)
    return [f"{listed(names)}: {warning}" for warning, names in hosts.items()]


def _of_a_patch(plan: PoolPlan, world: World, *, check_mode: bool) -> Iterator[str]:
    policy = plan.record.spec.patching
    for host in map(world.host, plan.record.members):
        if host.updates and (check_mode or (host.updates.reboot and policy.reboot == "never")):
            yield f"{host.name} {host.updates.details(policy)}."
    if check_mode and (waking := [step.title for step in power.waking({plan.record.spec.name: plan}, world)[0]]):
        yield f"Pool '{plan.record.spec.name}' would first power on {listed(waking)}."


def _extras(plan: PoolPlan) -> list[str]:
    """What a real run would do besides the table's rows. Check mode runs no hook, since one need not support it."""
    spec, lines = plan.record.spec, []
    tasks = phases.tasks_for(WaveState([Visit(step, step.machine, spec) for step in plan.steps]))
    if hooks := dict.fromkeys(task.hook for task in tasks if isinstance(task, phases.Hook) and task.hook in spec.hooks):
        lines.append("would run the hooks " + ", ".join(f"{hook} ({spec.hooks[hook]})" for hook in hooks))
    if spec.soak and (canaries := [step.title for step in plan.steps if step.canary]):
        lines.append(f"would soak {' and '.join(canaries)} for {spec.soak}s")
    return [f"Pool '{spec.name}' {line}." for line in lines]
