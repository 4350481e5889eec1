"""Finds Kapsule pools for the info module."""

from __future__ import annotations

from .._clients.scaleway import PATIENCE
from .._errors import InputError
from .._module import Params, Reporter, Result
from .._query import compile_query
from .pool import describe, lineage
from .reconcile import connect
from .table import INFO


def find_pools(params: Params, _check_mode: bool, report: Reporter) -> Result:
    read = INFO.read(params)
    query = compile_query(read["query"])
    if bool(read["id"]) == bool(read["cluster_id"]):
        raise InputError("id", "give either this or cluster_id, and not both.")
    target, name, tags = read["id"] or read["cluster_id"], read["name"], set(read["tags"] or ())
    api = connect(params, target.region, PATIENCE, report)
    pools = api.pools(target.uuid) if read["cluster_id"] else list(filter(None, [api.find_pool(target.uuid)]))
    if name is not None:
        pools = lineage(name, pools) or [pool for pool in pools if pool["name"] == name]
    found = [describe(pool, api.nodes(pool)) for pool in pools if tags <= set(pool.get("tags") or [])]
    return {"pools": found, **query(found)}
