"""Pools and plans as users see them: returned values, diffs and tables."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from .._clock import spoken
from .._values import Version, listed
from .model import Member, Node, PoolRecord, Wave
from .options.names import OWN
from .options.spec import PoolSpec
from .planning.members import runs_version

#: More waves in a row than this, all with the same work, share one row of a plan.
_MOST_ALIKE = 3


def _node_status(member: Member, node: Node | None, spec: PoolSpec) -> str:
    if member.state == "retiring":
        return "deleting"
    if member.held or member.maintenance:
        return "held" if member.held else "maintenance"
    if member.state != "active":
        return "creating"
    if member.phase or (node and node.our_cordon):
        return "upgrading" if spec.present else "deleting"
    return "ready" if node and node.ready else "not_ready"


def _pool_status(record: PoolRecord, nodes: Mapping[str, Node]) -> str:
    """In Kapsule's words."""
    spec = record.spec
    active = [member for member in record.members.values() if member.state == "active"]
    if not spec.present:
        return "deleting"
    if any(
        member.held or member.maintenance or member.node not in nodes or not nodes[member.node].ready
        for member in active
    ):
        return "warning"
    for member in active:
        node = nodes[member.node]
        behind = member.applied != spec.host_settings.digest or not runs_version(node, spec.version)
        if member.phase or node.our_cordon or (spec.takeover if member.adopted else behind):
            return "upgrading"
    return "ready" if len(active) == spec.size else "scaling"


def describe(
    record: PoolRecord, nodes: Mapping[str, Node], timestamps: tuple[str | None, str | None]
) -> dict[str, Any]:
    spec = record.spec
    members = [(member, nodes.get(member.node)) for member in record.members.values()]
    running = sorted({node.version.lstrip("v") for member, node in members if node and member.counts} - {""})
    return {
        **spec.as_options(),
        "provider": OWN,
        "id": spec.name,
        "min_size": spec.bounds[0],
        "max_size": spec.bounds[1],
        "version": str(spec.version) if spec.version else next(iter(running), None),
        "status": _pool_status(record, nodes),
        "current_size": sum(1 for member, node in members if node and member.counts),
        "switched_off": [spec.machine(key).name for key, state in record.power.items() if state in ("off", "fenced")],
        "created_at": timestamps[0],
        "updated_at": timestamps[1],
        "nodes": [
            {
                "name": member.node,
                "machine": spec.machine(member.machine).name,
                "status": _node_status(member, node, spec),
                "addresses": [a["address"] for a in node.addresses if a["type"].endswith("IP")] if node else [],
                "version": node.version.lstrip("v") or None if node else None,
                "cordoned": bool(node and node.cordoned),
                "adopted": member.adopted,
            }
            for member, node in members
        ],
    }


def summary(record: PoolRecord, nodes: Mapping[str, Node]) -> str:
    members = [nodes[member.node] for member in record.members.values() if member.counts and member.node in nodes]
    versions = sorted({node.version.lstrip("v") for node in members} - {""})
    ready = f"{sum(node.ready for node in members)} of {record.spec.size} nodes ready"
    return f"Pool '{record.spec.name}': {ready}" + (f", at {' and '.join(versions)}" if versions else "")


def lag(record: PoolRecord, nodes: Mapping[str, Node], server: Version) -> str | None:
    """For a pool that declares no version, and so keeps its members' own."""
    members = (nodes[member.node] for member in record.members.values() if member.counts and member.node in nodes)
    behind = [node.name for node in members if node.version and not runs_version(node, server)]
    if not behind:
        return None
    return (
        f"Pool '{record.spec.name}' has no version, so the kubelet of {listed(behind)} is not moved to the "
        f"cluster's {server}. Set version: cluster for that."
    )


def plan_rows(waves: Iterable[Wave]) -> list[dict[str, Any]]:
    return [
        {"wave": number, "verb": step.action, "machine": step.machine, "node": step.node, "reason": step.reason}
        for number, wave in enumerate(waves, 1)
        for step in wave
    ]


def diff(before: PoolRecord | None, after: PoolRecord, drifted: Sequence[str]) -> dict[str, str]:
    """Of the options and the members. `drifted` names the nodes whose labels or taints are patched."""

    def lines(record: PoolRecord | None) -> str:
        if record is None or not record.spec.present:
            return ""
        spec = record.spec
        options = {**spec.as_options(), "taints": [str(t) for t in spec.taints], "machines": None}
        shown = [f"{key}: {json.dumps(value, sort_keys=True)}" for key, value in options.items() if value is not None]
        shown += [f"candidate: {json.dumps(machine.as_option())}" for machine in spec.machines if not spec.on_demand]
        shown += [f"member: {member.node}" for member in record.members.values() if member.state != "retiring"]
        return "".join(f"{line}\n" for line in shown)

    header = f"pool {after.spec.name}"
    old, new = lines(before), lines(after)
    if drifted:
        old += f"nodes whose labels or taints differ: {listed(drifted)}\n"
        new += "nodes whose labels or taints differ: none\n"
    return {"before_header": header, "after_header": header, "before": old, "after": new}


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [["-" if cell in (None, "") else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells)


def _grouped(wave: Wave) -> dict[tuple[str, str, str], list[str]]:
    groups: dict[tuple[str, str, str], list[str]] = {}
    for step in wave:
        groups.setdefault((step.pool, step.action, step.reason), []).append(
            step.title + (step.zone and f" ({step.zone})")
        )
    return groups


def plan_table(waves: Sequence[Wave], at_once: Iterable[tuple[str, str, Sequence[str], str]] = ()) -> str:
    """`at_once` holds what precedes the waves, each as a pool, a verb, its nodes and a reason."""
    rows = [("-", pool, verb, listed(nodes), reason) for pool, verb, nodes, reason in at_once if nodes]
    for _work, alike in groupby(enumerate(waves, 1), key=lambda each: list(_grouped(each[1]))):
        numbered = list(alike)
        if len(numbered) > _MOST_ALIKE:
            spans = [(f"{numbered[0][0]}-{numbered[-1][0]}", tuple(step for _, wave in numbered for step in wave))]
        else:
            spans = [(str(number), wave) for number, wave in numbered]
        for span, wave in spans:
            rows += [(span, pool, verb, listed(nodes, 4), why) for (pool, verb, why), nodes in _grouped(wave).items()]
    return table([("WAVE", "POOL", "ACTION", "NODES", "WHY"), *rows]) if rows else ""


def work_in_short(waves: Iterable[Wave]) -> str:
    counts = Counter((step.action, step.pool) for wave in waves for step in wave)
    return ", ".join(f"{verb} {count} node{'s' * (count > 1)} in {pool}" for (verb, pool), count in counts.items())


def wave_title(number: int, total: int, wave: Wave, seconds_left: float | None = None) -> str:
    parts = (f"{verb} {listed(nodes)} in {pool} ({why})" for (pool, verb, why), nodes in _grouped(wave).items())
    left = "" if seconds_left is None else f", about {spoken(seconds_left)} left"
    return f"Wave {number} of {total}{left}: {'; '.join(parts)}"
