"""Decides how autoscaling pools should grow and shrink."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .._labels import HOSTNAME_LABEL
from .fit import Bin, place
from .model import Member, Node, PoolRecord, ScaleRequest, Shape, World
from .pods import Json, Pod, amounts, selects

#: Stands in until a pool's first node has shown what its machines are like.
_ANY_NODE = {"kubernetes.io/os": "linux"}
_ARCH_LABEL = "kubernetes.io/arch"


@dataclass(frozen=True)
class Workload:
    pods: Sequence[Pod] = ()
    budgets: Sequence[Json] = ()
    #: The pods of declared jobs that are not in the cluster yet.
    expected: Sequence[Pod] = ()


class Autoscaler:
    """Weighs all pools together, so that one pending pod grows one pool and no two nodes count on the same room."""

    def __init__(self, records: Sequence[PoolRecord], world: World, workload: Workload) -> None:
        self._world, self._workload = world, workload
        passing = {
            member.node: {taint.identity for taint in record.spec.startup_taints}
            for record in records
            for member in record.members.values()
        }
        self._bins = {name: _bin(node, passing.get(name, set())) for name, node in sorted(world.nodes.items())}
        for pod in workload.pods:
            if pod.node in self._bins and not pod.finished:
                self._bins[pod.node].add(pod)
        self._open = [self._bins[name] for name in self._bins if world.nodes[name].available]
        self._wanted: set[str] = set()
        self._disrupted: Counter[int] = Counter()

        scaled = [self._with_shape(r) for r in records if r.spec.autoscaling and r.spec.present]
        growth = self._grow(scaled)
        #: The autoscaling pools' records, with what was learnt about their nodes.
        self.records: dict[str, PoolRecord] = {}
        self.requests: dict[str, ScaleRequest] = {}
        for record in scaled:
            name = record.spec.name
            self.records[name] = self._with_idleness(record)
            self.requests[name] = ScaleRequest(growth[name], () if growth[name] else self._shrink(self.records[name]))

    def _working(self, record: PoolRecord) -> list[Member]:
        nodes = self._world.nodes
        return [m for m in record.members.values() if m.state == "active" and m.node in nodes and nodes[m.node].ready]

    def _with_shape(self, record: PoolRecord) -> PoolRecord:
        """The smallest member stands for the pool, so that no node is added for a pod that then does not fit."""
        bins = [self._bins[member.node] for member in self._working(record)]
        if not bins:
            return record
        shared = set.intersection(*(set(one.labels.items()) for one in bins))
        labels = {k: v for k, v in sorted(shared) if k != HOSTNAME_LABEL and f"{k}={v}" not in record.dropped}
        taints = set.intersection(*(set(one.taints) for one in bins)) - set(record.spec.taints)
        rooms = [
            Counter(one.room) - sum((Counter(p.requests) for p in one.pods if p.resident), Counter()) for one in bins
        ]
        shape = Shape(
            {key: value for key, value in labels.items() if key not in record.spec.labels},
            tuple(sorted(t for t in taints if "node.kubernetes.io/" not in t.key and str(t) not in record.dropped)),
            {name: min(room[name] for room in rooms) for name in sorted(rooms[0])},
        )
        return replace(record, shape=shape)

    def _grow(self, records: Sequence[PoolRecord]) -> Counter[str]:
        growth: Counter[str] = Counter()
        coming = [_new_bin(r, None) for r in records for _ in range(r.spec.size - self._arrived(r))]
        pending = [p for p in self._workload.pods if p.unschedulable and not (p.node or p.finished or p.terminating)]
        largest_first = sorted(
            [*pending, *self._workload.expected],
            key=lambda pod: (-pod.requests.get("cpu", 0), -pod.requests.get("memory", 0), str(pod)),
        )
        for pod in largest_first:
            # A pending pod that seems to fit already waits for something that a new node would not give, like a volume.
            home = place(pod, self._open) or place(pod, coming)
            if home:
                self._wanted.add(home.name)
                continue
            for record in records:
                spec, fresh = record.spec, _new_bin(record, pod)
                if spec.size + growth[spec.name] < min(spec.bounds[1], len(spec.candidates)) and place(pod, [fresh]):
                    growth[spec.name] += 1
                    coming.append(fresh)
                    break
        return growth

    def _arrived(self, record: PoolRecord) -> int:
        return sum(member.state == "active" for member in record.members.values())

    def _with_idleness(self, record: PoolRecord) -> PoolRecord:
        idle = {member.machine for member in self._working(record) if self._underused(member, record)}
        now = int(self._world.now)
        return record.with_members(
            replace(member, idle_since=(member.idle_since or now) if key in idle else 0)
            for key, member in record.members.items()
        )

    def _underused(self, member: Member, record: PoolRecord) -> bool:
        node = self._bins[member.node]
        room = node.room or {}
        if node.name in self._wanted or not all(room.get(name) for name in ("cpu", "memory")):
            return False
        share = max(node.used[name] / room[name] for name in ("cpu", "memory"))
        return share < record.spec.scale_down.utilization and all(map(_movable, _tenants(node)))

    def _shrink(self, record: PoolRecord) -> tuple[str, ...]:
        spec, unneeded = record.spec, list[str]()
        due = [
            member
            for member in self._working(record)
            if member.idle_since and self._world.now - member.idle_since >= spec.scale_down.after
        ]
        due.sort(key=lambda member: (-len(_tenants(self._bins[member.node])), member.machine), reverse=True)
        for member in due:
            node = self._world.nodes[member.node]
            theirs = node.cordoned and not node.our_cordon
            reachable = member.adopted or self._world.host(member.machine).access == "reachable"
            if spec.size - len(unneeded) > spec.bounds[0] and reachable and not theirs and self._vacate(member.node):
                unneeded.append(member.machine)
        return tuple(unneeded)

    def _vacate(self, name: str) -> bool:
        """Moves the node's pods elsewhere in the model, if all of them can go."""
        node = self._bins[name]
        tenants, budgets = _tenants(node), self._workload.budgets
        disrupted = Counter(
            index
            for index, budget in enumerate(budgets)
            for pod in tenants
            if budget["metadata"]["namespace"] == pod.namespace and selects(budget["spec"].get("selector"), pod.labels)
        )
        allowed = {index: budgets[index].get("status", {}).get("disruptionsAllowed", 0) for index in disrupted}
        if name in self._wanted or any(self._disrupted[index] + n > allowed[index] for index, n in disrupted.items()):
            return False
        elsewhere = [other for other in self._open if other is not node]
        moved = [(pod, home) for pod in tenants if (home := place(pod, elsewhere))]
        if len(moved) < len(tenants):
            for pod, home in moved:
                home.remove(pod)
            return False
        self._open = elsewhere
        self._wanted.update(home.name for _, home in moved)
        self._disrupted += disrupted
        return True


def _tenants(node: Bin) -> list[Pod]:
    return [pod for pod in node.pods if not pod.resident and not pod.terminating]


def _movable(pod: Pod) -> bool:
    return pod.controller not in ("", "Job") and not (pod.empty_dir or pod.host_path or pod.safe_to_evict == "false")


def _bin(node: Node, passing: set[tuple[str, str]]) -> Bin:
    taints = tuple(taint for taint in node.taints if taint.identity not in passing)
    return Bin(node.name, node.labels, taints, amounts(node.allocatable))


def _new_bin(record: PoolRecord, pod: Pod | None) -> Bin:
    spec, shape = record.spec, record.shape
    spare = next((key for key in spec.candidates if key not in record.members), "")
    if shape:
        return Bin("", {**shape.labels, **spec.labels_for(spare)}, (*spec.taints, *shape.taints), shape.room)
    hoped: Mapping[str, str] = {k: v for k, v in pod.node_selector.items() if k == _ARCH_LABEL} if pod else {}
    return Bin("", {**_ANY_NODE, **hoped, **spec.labels_for(spare)}, spec.taints, None)
