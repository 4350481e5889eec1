"""The labels and taints that the role puts on a Node, kept apart from everybody else's."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._errors import MusterError
from ..._labels import HOSTNAME_LABEL, PREFIX, Taint
from ..._marks import Marking

ANNOTATION = f"{PREFIX}kubelet-marks"
FORMAT = 1

_OPEN_NAMESPACES = ("kubelet.kubernetes.io", "node.kubernetes.io")
_OPEN_LABELS = {
    *(f"{space}/{name}" for space in ("kubernetes.io", "beta.kubernetes.io") for name in ("os", "arch")),
    *(f"{space}.kubernetes.io/{name}" for space in ("topology", "failure-domain.beta") for name in ("zone", "region")),
    HOSTNAME_LABEL,
    "beta.kubernetes.io/instance-type",
}

#: Label keys and "key:effect" taint identities.
Keys = dict[str, list[str]]


def kubelet_may_set(key: str) -> bool:
    space = "." + key.rpartition("/")[0]
    reserved = space.endswith((".kubernetes.io", ".k8s.io"))
    return not reserved or key in _OPEN_LABELS or space.endswith(tuple(f".{name}" for name in _OPEN_NAMESPACES))


def _identity(taint: Taint) -> str:
    return ":".join(taint.identity)


@dataclass(frozen=True)
class Marks:
    labels: dict[str, str]
    taints: dict[str, Taint]

    @classmethod
    def of(cls, labels: Mapping[str, str], taints: Iterable[Taint]) -> Marks:
        return cls(dict(labels), {_identity(taint): taint for taint in taints})

    @classmethod
    def on(cls, node: Mapping[str, Any]) -> Marks:
        return cls.of(node["metadata"].get("labels") or {}, map(Taint.from_api, node["spec"].get("taints") or []))

    def without(self, other: Marks) -> Marks:
        return Marks(
            {key: value for key, value in self.labels.items() if key not in other.labels},
            {key: taint for key, taint in self.taints.items() if key not in other.taints},
        )

    def plus(self, other: Marks) -> Marks:
        return Marks({**self.labels, **other.labels}, {**self.taints, **other.taints})

    def only(self, keys: Keys) -> Marks:
        return Marks(
            {key: value for key, value in self.labels.items() if key in keys["labels"]},
            {key: taint for key, taint in self.taints.items() if key in keys["taints"]},
        )

    @property
    def keys(self) -> Keys:
        return {"labels": sorted(self.labels), "taints": sorted(self.taints)}

    def lines(self) -> list[str]:
        labels = [f"label {key}={value}" for key, value in self.labels.items()]
        return sorted([*labels, *(f"taint {taint}" for taint in self.taints.values())])


NONE = Marks({}, {})


def owned_keys(node: Mapping[str, Any], otherwise: Keys) -> Keys:
    """What the role set earlier. Until the Node says, that is what the host remembers registering with."""
    written = (node["metadata"].get("annotations") or {}).get(ANNOTATION)
    try:
        stored = json.loads(written or "")
        if stored["format"] > FORMAT:
            raise MusterError(f"The Node's {ANNOTATION} is from a newer muster.kube. Upgrade the collection.")
        return {kind: [str(key) for key in stored[kind]] for kind in ("labels", "taints")}
    except (ValueError, TypeError, KeyError):
        return otherwise


@dataclass(frozen=True)
class Drift:
    before: Marks
    after: Marks
    #: A merge patch, which fails if the Node has changed since it was read. None when all is well.
    patch: dict[str, Any] | None


def drift(node: Mapping[str, Any], wanted: Marks, pools: Marks, remembered: Keys) -> Drift:
    present = Marks.on(node)
    before = present.only(owned_keys(node, remembered)).without(pools).plus(present.only(wanted.keys))
    note = json.dumps({"format": FORMAT, **wanted.keys}) if wanted != NONE else None
    if before == wanted and note == (node["metadata"].get("annotations") or {}).get(ANNOTATION):
        return Drift(before, wanted, None)
    metadata, marking = (
        node["metadata"],
        Marking(wanted.labels, wanted.taints.values(), before.labels, before.taints.values()),
    )
    patch = marking.patch(metadata.get("name", ""), present.labels, node["spec"].get("taints") or [])
    own = {"resourceVersion": metadata.get("resourceVersion"), "annotations": {ANNOTATION: note}}
    return Drift(before, wanted, {**patch, "metadata": {"labels": {}, **patch.get("metadata", {}), **own}})
