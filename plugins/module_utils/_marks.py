"""The patch that sets one owner's labels and taints on a Node. The owner is a pool or the kubelet role."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._labels import HOSTNAME_LABEL, Taint


@dataclass(frozen=True)
class Marking:
    """What the owner wants on the node, and what of its own it no longer wants there."""

    labels: Mapping[str, str]
    taints: Collection[Taint]
    dropped_labels: Collection[str]
    dropped_taints: Collection[Taint]

    def patch(self, node: str, labels: Mapping[str, str], api_taints: Sequence[Mapping[str, str]]) -> dict[str, Any]:
        """A merge patch for a node that has these labels and taints, or {} if it needs none."""
        # Local volumes and pod affinity rely on the host name's label, so that goes back to the node's name.
        unset = {key: node if key == HOSTNAME_LABEL else None for key in self.dropped_labels}
        relabel = {key: value for key, value in {**unset, **self.labels}.items() if labels.get(key) != value}
        patch: dict[str, Any] = {"metadata": {"labels": relabel}} if relabel else {}
        carried = [Taint.from_api(taint) for taint in api_taints]
        missing = [taint for taint in self.taints if taint not in carried]
        replaced = {taint.identity for taint in missing}
        # The other taints go back as they came: timeAdded counts down their tolerations.
        staying = [
            written
            for written, taint in zip(api_taints, carried)
            if taint in self.taints or (taint.identity not in replaced and taint not in self.dropped_taints)
        ]
        if missing or len(staying) != len(carried):
            patch["spec"] = {"taints": [*staying, *(taint.as_api() for taint in missing)]}
        return patch
