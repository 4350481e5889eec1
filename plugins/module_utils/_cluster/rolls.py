"""Remembers a patch or roll that has begun, so that a rerun goes on with the nodes that are left."""

from __future__ import annotations

from dataclasses import replace

from .._clients.kubernetes import Cluster, path
from .._clients.system_namespace import create_in_system_namespace
from .._clock import format_time
from .._labels import SYSTEM_NAMESPACE
from .._pool.patching import ExtraWork


def _name(work: ExtraWork) -> str:
    return f"unfinished-{work.kind}"


def _path(work: ExtraWork) -> str:
    return path("configmaps", _name(work), namespace=SYSTEM_NAMESPACE)


def resumed(cluster: Cluster, work: ExtraWork) -> ExtraWork:
    """With the time at which it began: now, unless an earlier run has left the same request unfinished."""
    if not work.kind or work.began:
        return work
    stored = (cluster.find(_path(work)) or {}).get("data") or {}
    is_the_same = stored.get("request") == work.request and "began" in stored
    return replace(work, began=stored["began"] if is_the_same else format_time(cluster.now()))


def begin(cluster: Cluster, work: ExtraWork) -> None:
    """Under the lock, before the first node's turn."""
    body = {"metadata": {"name": _name(work)}, "data": {"format": "1", "request": work.request, "began": work.began}}
    if cluster.find(_path(work)):
        cluster.replace(_path(work), body)
    else:
        create_in_system_namespace(cluster, "configmaps", body)


def end(cluster: Cluster, work: ExtraWork) -> None:
    if ((cluster.find(_path(work)) or {}).get("data") or {}).get("request") == work.request:
        cluster.delete(_path(work))


def how_to_start_afresh(work: ExtraWork) -> str:
    return f"kubectl delete configmap -n {SYSTEM_NAMESPACE} {_name(work)}"
