"""The pools' machines, before a cluster is first built: it is not begun if its pools could not be filled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..._host.reading import Problems
from ..._pool.options.spec import PoolSpec
from ..._values import listed
from ..declaration import Declaration


def to_look_at(declaration: Declaration, pools: Sequence[PoolSpec]) -> dict[str, dict[str, Any]]:
    """By host, its pool's settings. A machine that several pools name is left out, since either may get it."""
    if not declaration.scope.with_pools or not declaration.spec.present or declaration.kubeconfig.exists():
        return {}
    found = {}
    for host in (host for host in declaration.visible if host not in declaration.candidates):
        own = [pool for pool in pools if host.lower() in pool.by_key]
        if len(own) == 1 and own[0].size:
            found[host] = {"version": own[0].version and str(own[0].version), "kubelet_config": own[0].kubelet_config}
    return found


def refuse_unfit(pools: Sequence[PoolSpec], problems: Mapping[str, Sequence[str]]) -> None:
    """A pool passes over a machine that is unfit, so one with enough others is no reason to stop."""
    hosts: dict[str, list[str]] = {}
    for pool in pools:
        unfit = [host for host, found in problems.items() if found and host.lower() in pool.by_key]
        for host in unfit if len(pool.machines) - len(unfit) < pool.size else ():
            for problem in problems[host]:
                hosts.setdefault(problem, []).append(host)
    if hosts:
        raise Problems([f"{listed(names)}: {problem}" for problem, names in hosts.items()])
