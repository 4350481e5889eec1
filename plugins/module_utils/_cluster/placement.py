"""What a job must know to land on a pool. The selector is always POOL_LABEL; the taints are in the pool's record."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _values as values
from .._clients.kubernetes import Cluster
from .._errors import InputError, MusterError
from .._labels import POOL_LABEL, Taint
from .._pool.options import names
from . import store


def find_placement(cluster: Cluster, pool_name: str, option: str) -> tuple[Taint, ...]:
    """The taints that a job on this pool must tolerate. Startup taints are never among them."""
    entry = store.find_entry(cluster, names.pool_name(pool_name, option))
    if entry:
        return entry.taints
    known = [found["metadata"]["labels"].get(POOL_LABEL, "") for found in store.list_config_maps(cluster)]
    listed = f"The cluster's pools are: {', '.join(sorted(known))}" if known else "The cluster has no pools"
    raise InputError(
        option,
        f"there is no pool {values.quoted(pool_name)}. {listed}. Correct the name, or declare the pool in "
        "muster_pools and run muster.kube.pools.",
    )


def record_placement(
    cluster: Cluster, pool_name: str, taints: Iterable[Taint], *, provider: str, present: bool, check_mode: bool
) -> bool:
    """Records, or forgets, a pool whose nodes a cloud provider runs. True if that changes anything."""
    name = names.pool_name(pool_name, "name")
    entry = store.find_entry(cluster, name)
    if entry and entry.provider != provider:
        if not present:
            return False
        raise MusterError(
            f"A pool '{name}' already exists with the provider {entry.provider}. Choose another name, or remove "
            "that pool first with state: absent."
        )
    if not present:
        if entry and not check_mode:
            store.remove(cluster, name)
        return entry is not None
    wanted = store.config_map_for(name, provider, taints)
    if entry and entry.config_map["data"] == wanted["data"]:
        return False
    if not check_mode:
        store.put(cluster, wanted, entry.config_map if entry else None)
    return True
