"""Decides how autoscaling pools should grow and shrink."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..model import Member, Node, PoolRecord, ScaleRequest, World
from ..planning.choose import Others
from ..pods import Json, Pod, amounts
from ..volumes import Storage
from .binding import Binder
from .fit import Bin
from .scale_down import Shrinker
from .scale_up import Growth, make_room, with_shape


@dataclass(frozen=True)
class Workload:
    pods: Sequence[Pod] = ()
    budgets: Sequence[Json] = ()
    #: The pods of declared jobs that are not in the cluster yet.
    expected: Sequence[Pod] = ()
    storage: Storage = field(default_factory=Storage)


class Autoscaler:
    """Weighs all pools together, so that one pending pod grows one pool and no two nodes count on the same room."""

    def __init__(self, records: Sequence[PoolRecord], world: World, workload: Workload) -> None:
        bins, storage, binder = _bins(records, world, workload.pods), workload.storage, Binder(workload.storage)
        scaled = [
            with_shape(record, [bins[member.node] for member in _working(record, world)], storage)
            for record in records
            if record.spec.autoscaling and record.spec.present
        ]
        claims = {name: r.spec.name for r in records for m in r.members.values() for name in (m.machine, m.node)}
        fleet = Others(claims, demand=Counter(key for record in records for key in record.spec.candidates))
        growths = [Growth(record, world, fleet, storage, binder) for record in scaled]
        pending = [p for p in workload.pods if p.unschedulable and not (p.node or p.finished or p.terminating)]
        available = [one for name, one in bins.items() if world.nodes[name].available]
        wanted = make_room([*pending, *workload.expected], available, growths, binder)
        shrinker = Shrinker(world, bins, wanted, workload.pods, workload.budgets, storage, binder)

        #: The autoscaling pools' records, with what was learnt about their nodes.
        self.records: dict[str, PoolRecord] = {}
        self.requests: dict[str, ScaleRequest] = {}
        for record, growth in zip(scaled, growths):
            reviewed, request = shrinker.review(record, _working(record, world), growing=growth.count > 0)
            self.records[record.spec.name] = growth.with_picks(reviewed)
            self.requests[record.spec.name] = replace(request, grow=growth.count)


def _working(record: PoolRecord, world: World) -> list[Member]:
    nodes = world.nodes
    return [m for m in record.members.values() if m.state == "active" and m.node in nodes and nodes[m.node].ready]


def _bins(records: Sequence[PoolRecord], world: World, pods: Sequence[Pod]) -> dict[str, Bin]:
    """Every node with its pods. Startup taints are left off, since they will pass."""
    passing = {
        member.node: {taint.identity for taint in record.spec.startup_taints}
        for record in records
        for member in record.members.values()
    }
    bins = {name: _bin(node, passing.get(name, set())) for name, node in sorted(world.nodes.items())}
    for pod in pods:
        if pod.node in bins and not pod.finished:
            bins[pod.node].add(pod)
    return bins


def _bin(node: Node, passing: set[tuple[str, str]]) -> Bin:
    taints = tuple(taint for taint in node.taints if taint.identity not in passing)
    return Bin(node.name, node.labels, taints, amounts(node.allocatable))
