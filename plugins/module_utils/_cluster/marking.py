"""Brings the cluster in line with a plan, as far as that needs no host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from .._clients.kubernetes import Cluster
from .._clock import Deadline
from .._errors import MusterError
from .._pool.model import Node, PoolPlan, PoolRecord
from .._pool.planning import marks
from .._pool.planning.marks import uncordon
from .._values import listed
from .nodes import Patch, edit_nodes, find_nodes
from .records import Records


def _marking(record: PoolRecord) -> Callable[[Node], Patch]:
    members = {member.node: member for member in record.members.values() if member.counts}
    return lambda node: marks.member_patch(node, members[node.name], record) if node.name in members else {}


def unmarked(plan: PoolPlan, nodes: Mapping[str, Node]) -> list[Node]:
    """The members whose labels or taints are to be patched."""
    decide = _marking(plan.record)
    return [nodes[m.node] for m in plan.record.members.values() if m.node in nodes and decide(nodes[m.node])]


def once_marked(record: PoolRecord, nodes: Mapping[str, Node]) -> PoolRecord:
    """The record once its members are marked: it forgets the dropped marks that none of them can still carry."""
    lingering = {
        str(taint)
        for member in record.members.values()
        if member.node in nodes and marks.evicting_taints(nodes[member.node], record.spec)
        for taint in nodes[member.node].taints
    }
    if any(member.state == "joining" or (member.adopted and not member.counts) for member in record.members.values()):
        return record
    return replace(record, dropped=tuple(mark for mark in record.dropped if mark in lingering))


def _membership(record: PoolRecord | None) -> object:
    """The record without what it merely notes about nodes, such as since when they have been idle."""
    return record and (record.spec, [(m.machine, m.node, m.state, m.adopted) for m in record.members.values()])


def would_change(plan: PoolPlan, records: Records, nodes: Mapping[str, Node]) -> bool:
    stored = records.own.get(plan.record.spec.name)
    emptied = plan.record.is_obsolete
    return bool(_membership(stored) != _membership(plan.record) or emptied or plan.uncordon or unmarked(plan, nodes))


def would_write(plan: PoolPlan, records: Records, nodes: Mapping[str, Node]) -> bool:
    return records.own.get(plan.record.spec.name) != once_marked(plan.record, nodes) or would_change(
        plan, records, nodes
    )


def store_and_mark(cluster: Cluster, plan: PoolPlan, records: Records, nodes: dict[str, Node]) -> None:
    """Stores the pool and patches its members, in the order that a crash can be recovered from. Updates `nodes`."""
    due = unmarked(plan, nodes)
    if due:
        records.save(plan.record)
        nodes.update(edit_nodes(cluster, due, _marking(plan.record)))
    nodes.update(edit_nodes(cluster, [nodes[name] for name in plan.uncordon if name in nodes], uncordon))
    records.save(once_marked(plan.record, nodes))


def forget_dropped(records: Records, nodes: Mapping[str, Node], pools: Iterable[str]) -> None:
    """For after the waves, which replace the NoExecute taints that `store_and_mark` had to leave."""
    for pool in pools:
        if pool in records.own:
            records.save(once_marked(records.own[pool], nodes))


def wait_until_ready(
    cluster: Cluster, record: PoolRecord, nodes: dict[str, Node], progress: Callable[[str], None]
) -> None:
    """Waits for the members that have joined. Updates `nodes`."""
    spec, joined = record.spec, [m.node for m in record.members.values() if m.state == "active" and not m.maintenance]
    waiting = [name for name in joined if name in nodes and not nodes[name].ready]
    if not waiting or not spec.wait_for_pool_ready:
        return
    progress(f"Pool '{spec.name}': waiting for {listed(waiting)} to be Ready")
    for _ in Deadline(spec.wait_timeout).attempts(first=0.2):
        found = find_nodes(cluster, waiting)
        nodes.update(found)
        waiting = [name for name, node in found.items() if not node.ready]
        if not waiting:
            return
    raise MusterError(
        f"Pool '{spec.name}' is not ready after {spec.wait_timeout}s: {listed(sorted(waiting))} NotReady "
        f"({nodes[min(waiting)].complaint}). Repair that, turn on autohealing, or set wait_for_pool_ready: false."
    )
