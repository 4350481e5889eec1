"""How much a change disturbs a node. The kubelet role works it out, and a pool plans its waves by it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, get_args

#: From the mildest. `quiet` changes files or images and restarts nothing.
Disruption = Literal["none", "quiet", "restart", "drain", "join"]


def most_disruptive(changes: Iterable[Disruption]) -> Disruption:
    return max(changes, key=get_args(Disruption).index, default="none")
