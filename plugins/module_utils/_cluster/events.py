"""Each node's steps as Kubernetes Events, which `kubectl describe node` shows."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping

from .._clients.kubernetes import Cluster, path
from .._clock import format_time
from .._errors import MusterError
from .nodes import in_parallel

_LONGEST_MESSAGE = 1000


def announce(cluster: Cluster, reason: str, messages: Mapping[str, str], *, is_warning: bool = False) -> None:
    """`messages` are by node. A run needs no permission for this, and never waits or fails for it."""
    now = format_time(cluster.now())

    def create(node: str) -> None:
        event = {
            "metadata": {"name": f"{node[:200]}.{time.time_ns():x}"},
            # As in the kubelet's own, the name stands for the UID, so the Event outlasts a Node that joins again.
            "involvedObject": {"kind": "Node", "name": node, "uid": node},
            "type": "Warning" if is_warning else "Normal",
            "reason": reason,
            "message": messages[node][:_LONGEST_MESSAGE],
            "source": {"component": "muster.kube"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        cluster.request("POST", path("events", namespace="default"), body=event, patience=0)

    with contextlib.suppress(MusterError):
        in_parallel(create, list(messages))
