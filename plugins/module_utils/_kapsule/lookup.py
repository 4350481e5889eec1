"""Finds Kapsule pools for the info module."""

from __future__ import annotations

from .. import _values as values
from .._clients.scaleway import PATIENCE
from .._errors import InputError
from .._locality import Id
from .._module import Params, Reporter
from .._pool.options.table import TAGS
from .pool import Object, describe, lineage
from .reconcile import connect


def find_pools(params: Params, report: Reporter) -> list[Object]:
    by = [option for option in ("id", "cluster_id") if params[option] is not None]
    if len(by) != 1:
        raise InputError("id", "give either this or cluster_id, and not both.")
    target = Id.parse(params[by[0]], by[0])
    name = None if params["name"] is None else values.text(params["name"], "name").strip()
    tags = set(TAGS.parse(params["tags"], "tags"))
    api = connect(params, target.region, PATIENCE, report)
    pools = api.pools(target.uuid) if by == ["cluster_id"] else list(filter(None, [api.find_pool(target.uuid)]))
    if name is not None:
        pools = lineage(name, pools) or [pool for pool in pools if pool["name"] == name]
    return [describe(pool, api.nodes(pool)) for pool in pools if tags <= set(pool.get("tags") or [])]
