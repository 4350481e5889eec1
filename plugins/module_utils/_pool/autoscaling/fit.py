"""A small model of the scheduler: whether a pod would fit on a node, real or not yet joined."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..._labels import HOSTNAME_LABEL, Taint
from ..pods import Json, Pod, selects, selects_node
from .binding import Binder


@dataclass(eq=False)
class Bin:
    """A node, with the pods that the model has put on it."""

    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    #: What pods may request, in thousandths. None for a kind of node that has never been seen, which takes anything.
    room: Mapping[str, int] | None
    pods: list[Pod] = field(default_factory=list)
    used: Counter[str] = field(default_factory=Counter)

    def add(self, pod: Pod) -> None:
        self.pods.append(pod)
        self.used.update(pod.requests)

    def remove(self, pod: Pod) -> None:
        self.pods.remove(pod)
        self.used.subtract(pod.requests)

    def accepts(self, pod: Pod) -> bool:
        """Whatever its volumes, which are the Binder's to judge."""
        return self._has_room(pod) and all(map(pod.tolerates, self.taints)) and self._suits(pod) and self._mixes(pod)

    def _has_room(self, pod: Pod) -> bool:
        room = self.room
        return room is None or all(self.used[name] + need <= room.get(name, 0) for name, need in pod.requests.items())

    def _suits(self, pod: Pod) -> bool:
        terms = (pod.required("nodeAffinity") or {}).get("nodeSelectorTerms")
        return all(self.labels.get(key) == value for key, value in pod.node_selector.items()) and (
            not terms or selects_node(terms, self.name, self.labels)
        )

    def _mixes(self, pod: Pod) -> bool:
        """Host ports, and pod affinity by host name. Wider topologies are left to the scheduler."""
        for other in self.pods:
            if pod.host_ports & other.host_ports or _repels(pod, other) or _repels(other, pod):
                return False
        return all(
            any(_concerns(term, pod, other) for other in (*self.pods, pod)) for term in _by_host(pod, "podAffinity")
        )


def _by_host(pod: Pod, kind: str) -> list[Json]:
    return [term for term in pod.required(kind) or [] if term.get("topologyKey") == HOSTNAME_LABEL]


def _concerns(term: Json, pod: Pod, other: Pod) -> bool:
    in_scope = "namespaceSelector" in term or other.namespace in (term.get("namespaces") or [pod.namespace])
    return in_scope and selects(term.get("labelSelector"), other.labels)


def _repels(pod: Pod, other: Pod) -> bool:
    return any(_concerns(term, pod, other) for term in _by_host(pod, "podAntiAffinity"))


def place(pod: Pod, bins: Iterable[Bin], binder: Binder) -> Bin | None:
    """Puts the pod on the first node that takes it and that its volumes can reach."""
    home = next((one for one in bins if one.accepts(pod) and binder.bind(pod, one.name, one.labels)), None)
    if home:
        home.add(pod)
    return home
