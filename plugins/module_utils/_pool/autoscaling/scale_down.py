"""Decides which members of an autoscaling pool can go, and says why an underused one cannot."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..._values import listed
from ..eviction import blocks_scale_down, budgets_over, given_up, must_leave
from ..model import Member, PoolRecord, ScaleRequest, World
from ..options.spec import PoolSpec
from ..pods import AUTOSCALER, Json, Pod
from ..volumes import Storage
from .binding import Binder
from .fit import Bin, place

_DISABLED = f"{AUTOSCALER}scale-down-disabled"
#: A pod that is still there this many seconds after its grace period is taken to be stuck.
_STUCK_AFTER = 30
_MOST_NOTES = 20


class Shrinker:
    """Serves all pools, so that no two members count on the same room, budget or volume."""

    def __init__(
        self,
        world: World,
        bins: Mapping[str, Bin],
        wanted: Iterable[Bin],
        pods: Iterable[Pod],
        budgets: Sequence[Json],
        storage: Storage,
        binder: Binder,
    ) -> None:
        self._world, self._bins, self._budgets, self._storage, self._binder = world, bins, budgets, storage, binder
        self._open = [one for name, one in bins.items() if world.nodes[name].available]
        #: The nodes that the model has put pods on, and why.
        self._wanted = dict.fromkeys(wanted, "pending pods or declared jobs need its room")
        self._disrupted: Counter[str] = Counter()
        self._terminating: dict[str, list[Pod]] = defaultdict(list)
        for pod in pods:
            if pod.terminating:
                self._terminating[pod.node].append(pod)

    def review(
        self, record: PoolRecord, members: Sequence[Member], *, growing: bool
    ) -> tuple[PoolRecord, ScaleRequest]:
        """The record with each member's time of idleness, and which of these working members are to go."""
        spec, now = record.spec, int(self._world.now)
        underused = [m for m in members if _utilization(self._bins[m.node]) < spec.scale_down.utilization]
        reasons = {member.machine: self._held_by(self._bins[member.node], spec) for member in underused}
        idle = [replace(m, idle_since=m.idle_since or now) for m in underused if not reasons[m.machine]]
        record = record.with_members([*(replace(m, idle_since=0) for m in record.members.values()), *idle])
        if growing:
            return record, ScaleRequest()

        unneeded: list[str] = []
        idle.sort(key=lambda member: (-len(_to_move(self._bins[member.node])), member.machine), reverse=True)
        for member in idle:
            if spec.size - len(unneeded) <= spec.bounds[0]:
                reasons[member.machine] = f"the pool is at its min_size of {spec.bounds[0]}"
            else:
                reasons[member.machine] = self._not_now(member, record) or self._vacate(self._bins[member.node])
            if not reasons[member.machine]:
                unneeded.append(member.machine)
        # A pool that could not shrink anyway is at rest, and has nothing to explain.
        staying = {m.node: reasons[m.machine] for m in underused if reasons[m.machine] and spec.size > spec.bounds[0]}
        return record, ScaleRequest(0, tuple(unneeded), _notes(staying))

    def _held_by(self, node: Bin, spec: PoolSpec) -> str:
        """What keeps the node from counting as idle, whatever room there is elsewhere."""
        if self._world.nodes[node.name].annotations.get(_DISABLED) == "true":
            return f'its Node is annotated {_DISABLED}: "true"'
        if node in self._wanted:
            return self._wanted[node]
        for pod in _to_move(node):
            if reason := blocks_scale_down(pod):
                return f"pod {pod} {reason}"
            if self._storage.in_doubt(pod):
                return f"pod {pod} has a volume, and this account may not list {listed(self._storage.forbidden)}"
            if names := [name for name in self._storage.left_behind(pod, node.labels) if not pod.may_lose(name)]:
                return (
                    f"pod {pod} has local data in {listed(names)} "
                    f'(allow with the annotation {AUTOSCALER}safe-to-evict: "true")'
                )
        now = self._world.now
        for pod in self._terminating[node.name]:
            stuck = (pod.grace_ends or now) + _STUCK_AFTER < now
            if stuck and must_leave(pod, scale_down=True) and not given_up(pod, spec.drain, now):
                return f"pod {pod} is stuck in Terminating (allow with drain.skip_terminating_after)"
        if "persistentvolumes" in self._storage.forbidden and not spec.abandon_volumes:
            return "it may hold a local volume, and this account may not list persistentvolumes"
        return self._only_home_of(node)

    def _only_home_of(self, node: Bin) -> str:
        """A claim's data counts even while no pod uses it, as between two runs of a CronJob."""
        for volume in self._storage.on_node(node.name, node.labels):
            if not (data := self._storage.data_in(volume)):
                continue
            others = (one for one in self._open if one is not node)
            if len(volume.hosts) == 1 or not any(volume.reaches(one.name, one.labels) for one in others):
                users = [p for p in node.pods for v in p.claimed_volumes if f"{p.namespace}/{v.claim}" == volume.claim]
                of_pod = f", which pod {users[0]} uses" if users else ""
                return f"no other node can reach {data}{of_pod}"
        return ""

    def _not_now(self, member: Member, record: PoolRecord) -> str:
        node, after = self._world.nodes[member.node], record.spec.scale_down.after
        if member.maintenance or self._world.host(member.machine).maintenance:
            return "it is in maintenance"
        if node.cordoned and not node.our_cordon:
            return "someone else cordoned it"
        if not member.adopted and (access := self._world.host(member.machine).access) != "reachable":
            return f"its host is {access}"
        if self._world.now - member.idle_since < after:
            return f"scale_down.after ({after}s) has not passed yet"
        return ""

    def _vacate(self, node: Bin) -> str:
        """Moves the node's pods elsewhere in the model, or else says why they cannot all go."""
        if reason := self._wanted.get(node) or self._only_home_of(node):
            return reason
        disrupted = self._disrupted.copy()
        for pod in (pod for pod in node.pods if must_leave(pod, scale_down=True) and not pod.terminating):
            budgets = budgets_over(pod, self._budgets)
            names = listed(budget["metadata"]["name"] for budget in budgets)
            if len(budgets) > 1:
                return f"pod {pod} is under more than one disruption budget ({names}), so it cannot be evicted"
            for budget in budgets:
                key = f"{pod.namespace}/{names}"
                disrupted[key] += 1
                if disrupted[key] > budget.get("status", {}).get("disruptionsAllowed", 0):
                    return f"the disruption budget {names} has no room for pod {pod} to go"

        elsewhere = [other for other in self._open if other is not node]
        moved: dict[Pod, Bin] = {}
        for pod in _to_move(node):
            if (home := place(pod, elsewhere, self._binder)) is None:
                reason = self._why_no_home(pod, elsewhere)
                for other, its_home in moved.items():
                    its_home.remove(other)
                    self._binder.release(other)
                return reason
            moved[pod] = home
        self._open, self._disrupted = elsewhere, disrupted
        self._wanted.update(dict.fromkeys(moved.values(), "it is to take the pods of a member that goes"))
        return ""

    def _why_no_home(self, pod: Pod, nodes: Iterable[Bin]) -> str:
        roomy = next((node for node in nodes if node.accepts(pod)), None)
        if roomy is None:
            return f"pod {pod} fits on no other node"
        claims = listed(self._binder.out_of_reach(pod, roomy.name, roomy.labels))
        return f"pod {pod} fits on no other node where its claim {claims} can have a volume"


def _utilization(node: Bin) -> float:
    """The larger of the shares of its CPU and memory that pods request. A node that reports neither counts as full."""
    room = node.room or {}
    return max(node.used[name] / room[name] if room.get(name) else 1 for name in ("cpu", "memory"))


def _to_move(node: Bin) -> list[Pod]:
    return [pod for pod in node.pods if not pod.per_node and not pod.terminating]


def _notes(staying: Mapping[str, str]) -> tuple[str, ...]:
    by_reason = defaultdict(list)
    for node, reason in sorted(staying.items()):
        by_reason[reason].append(node)
    groups = list(by_reason.items())
    notes = [
        f"{listed(nodes)} {'is underused but stays' if len(nodes) == 1 else 'are underused but each stays'}: {reason}."
        for reason, nodes in groups[:_MOST_NOTES]
    ]
    rest = [node for _, nodes in groups[_MOST_NOTES:] for node in nodes]
    return (*notes, f"Also underused and staying: {listed(rest)}.") if rest else tuple(notes)
