"""Decides how many members an autoscaling pool needs for its pending pods, and on which machines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ..._labels import HOSTNAME_LABEL
from ..model import Member, PoolRecord, Shape, World
from ..planning.choose import Others, Spares
from ..pods import Pod
from ..volumes import Storage, topology_level
from .binding import Binder
from .fit import Bin, place

#: Stands in until a pool's first node has shown what its machines are like.
_ANY_NODE = {"kubernetes.io/os": "linux"}
_ARCH_LABEL = "kubernetes.io/arch"


def with_shape(record: PoolRecord, members: Sequence[Bin], storage: Storage) -> PoolRecord:
    """The smallest member stands for the pool, so that no node is added for a pod that then does not fit."""
    if not members:
        return record
    shared = set.intersection(*(set(one.labels.items()) for one in members))
    # CSI drivers of local volumes label each node with its own name, which no new member will have.
    personal = {HOSTNAME_LABEL, *storage.host_labels(members[0].name)}
    labels = {k: v for k, v in sorted(shared) if k not in personal and f"{k}={v}" not in record.dropped}
    taints = set.intersection(*(set(one.taints) for one in members)) - set(record.spec.taints)
    rooms = [
        Counter(one.room) - sum((Counter(pod.requests) for pod in one.pods if pod.per_node), Counter())
        for one in members
    ]
    shape = Shape(
        {key: value for key, value in labels.items() if key not in record.spec.labels},
        tuple(sorted(t for t in taints if "node.kubernetes.io/" not in t.key and str(t) not in record.dropped)),
        {name: min(room[name] for room in rooms) for name in sorted(rooms[0])},
    )
    return replace(record, shape=shape)


class Growth:
    """The members that one pool has on the way, and those that it adds."""

    def __init__(self, record: PoolRecord, world: World, fleet: Others, storage: Storage, binder: Binder) -> None:
        """`fleet` describes all pools, this one too."""
        self._record, self._world, self._storage, self._binder = record, world, storage, binder
        spec, members = record.spec, list(record.members.values())
        others = replace(fleet, claims={name: pool for name, pool in fleet.claims.items() if pool != spec.name})
        beside = [member for member in members if member.counts]
        # In the order in which the planner takes them.
        spares = Spares(record, members, world, others).take(len(spec.candidates), beside, sound=True)
        #: The spares that pods have been placed on.
        self._picked: list[Member] = []
        self.count = 0
        self.coming = [self._bin(m.machine, None) for m in beside if m.state == "joining"]
        for _ in range(spec.size - len(beside)):
            self.coming.append(self._bin(spares.pop(0).machine if spares else "", None))
        arrived = sum(member.state == "active" for member in members)
        del self.coming[max(spec.size - arrived, 0) :]
        #: The spares that are left, grouped by what a pod could tell them apart by.
        self._kinds: dict[object, list[Member]] = {}
        for spare in spares:
            named = spare.node if storage.host_labels(spare.node) else ""
            self._kinds.setdefault((named, *spec.labels_for(spare.machine).items()), []).append(spare)
        self._rank = {spare.machine: index for index, spare in enumerate(spares)}
        self._uniform = len(self._kinds) < 2

    def add_for(self, pod: Pod) -> Bin | None:
        """Grows the pool by a node that can run the pod, if it may and has such a spare."""
        spec = self._record.spec
        # A DaemonSet's pod waits for one particular node, and is no reason to have that node.
        if pod.per_node or spec.size + self.count >= min(spec.bounds[1], len(spec.candidates)):
            return None
        kinds = sorted(filter(None, self._kinds.values()), key=lambda kind: self._rank[kind[0].machine])
        # The planner cannot be told which node of the cluster to adopt, so only its first choice of those counts.
        for kind in (kind for kind in kinds if kind is kinds[0] or not kind[0].adopted):
            if home := place(pod, [self._bin(kind[0].machine, pod)], self._binder):
                self._picked.append(kind.pop(0))
                self.count += 1
                return home
        if kinds:
            return None
        # With no spare to use, the planner is still asked, and says why it passed each one over.
        unusable = next((key for key in spec.candidates if key not in self._record.members), "")
        home = place(pod, [self._bin(unusable, pod)], self._binder)
        self.count += home is not None
        return home

    def with_picks(self, record: PoolRecord) -> PoolRecord:
        """Sets the machines aside, so that the planner takes them first. Where all are alike, any will do."""
        picked = [] if self._uniform else [m for m in self._picked if m.machine not in record.members and not m.adopted]
        return record.with_members([*record.members.values(), *picked])

    def _bin(self, machine: str, pod: Pod | None) -> Bin:
        spec, shape, node = self._record.spec, self._record.shape, self._world.host(machine).node
        hoped = {k: v for k, v in pod.node_selector.items() if k == _ARCH_LABEL} if pod else {}
        labels = {**(shape.labels if shape else {**_ANY_NODE, **hoped}), **spec.labels_for(machine)}
        labels.update(_driver_labels(labels, self._storage.topology_keys), **self._storage.host_labels(node))
        if shape:
            return Bin(node, labels, (*spec.taints, *shape.taints), shape.room)
        return Bin(node, labels, spec.taints, None)


def _driver_labels(labels: Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    """The zone and region under the keys that CSI drivers will give the node."""
    standard = {key: labels.get(f"topology.kubernetes.io/{topology_level(key)}") for key in keys}
    return {key: value for key, value in standard.items() if value}


def make_room(pods: Iterable[Pod], nodes: Sequence[Bin], pools: Sequence[Growth], binder: Binder) -> set[Bin]:
    """Places the pods, growing the pools where it must. Returns the nodes that they are expected on."""
    coming = [one for pool in pools for one in pool.coming]
    homes = set()
    for pod in sorted(pods, key=lambda pod: (-pod.requests.get("cpu", 0), -pod.requests.get("memory", 0), str(pod))):
        # A pending pod that seems to fit already waits for something that the model does not know and no node gives.
        if home := place(pod, nodes, binder) or place(pod, coming, binder):
            homes.add(home)
        elif home := next(filter(None, (pool.add_for(pod) for pool in pools)), None):
            coming.append(home)
    return homes
