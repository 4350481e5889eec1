"""Remembers a patch or roll that has begun, so that a rerun goes on with the nodes that are left."""

from __future__ import annotations

from dataclasses import replace

from .._clients.kubernetes import Cluster, path
from .._clients.system_namespace import create_in_system_namespace
from .._clock import format_time
from .._labels import SYSTEM_NAMESPACE
from .._pool.planning.patching import ExtraWork


def _name(work: ExtraWork) -> str:
    return f"unfinished-{work.kind}"


def _path(work: ExtraWork) -> str:
    return path("configmaps", _name(work), namespace=SYSTEM_NAMESPACE)


def _unfinished(cluster: Cluster, work: ExtraWork) -> dict[str, str]:
    """What an earlier run with the same request has left."""
    stored = (cluster.find(_path(work)) or {}).get("data") or {}
    return stored if stored.get("request") == work.request and "began" in stored else {}


def resumed(cluster: Cluster, work: ExtraWork) -> ExtraWork:
    """With the time at which it began: now, unless an earlier run has left it unfinished."""
    if not work.kind:
        return work
    return replace(work, began=_unfinished(cluster, work).get("began") or format_time(cluster.now()))


def begin(cluster: Cluster, work: ExtraWork) -> None:
    """Under the lock, before the first node's turn."""
    if _unfinished(cluster, work):
        return
    data = {"format": "1", "request": work.request, "began": work.began, "only": ",".join(work.only or ())}
    cluster.delete(_path(work))
    create_in_system_namespace(cluster, "configmaps", {"metadata": {"name": _name(work)}, "data": data})


def end(cluster: Cluster, work: ExtraWork) -> None:
    """A run that muster_only has narrowed further than the first leaves the roll open for the other pools."""
    stored = _unfinished(cluster, work)
    if stored and (work.only is None or set(stored.get("only", "").split(",")) <= set(work.only)):
        cluster.delete(_path(work))


def how_to_start_afresh(work: ExtraWork) -> str:
    return f"kubectl delete configmap -n {SYSTEM_NAMESPACE} {_name(work)}"
