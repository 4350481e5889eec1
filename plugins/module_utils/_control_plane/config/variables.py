"""The three variables that declare a site, for the docs and the JSON Schema."""

from __future__ import annotations

from dataclasses import replace

from ..._job.options.table import IN_A_SET
from ..._kapsule import table as kapsule
from ..._pool.options import table as pool
from ..._reference import json_schema
from ..._schema import Option, Table, a_list, a_map
from .table import CLUSTER

_ANY_POOL = replace(a_map(pool.ENTRY), schema=json_schema(kapsule.ENTRY))
VARIABLES = Table(
    {
        "muster_cluster": Option(a_map(CLUSTER), "The cluster to build."),
        "muster_pools": Option(
            a_list(_ANY_POOL),
            "The pools. An option that an entry leaves out goes back to its default, except `version`. With "
            "`provider: kapsule`, an entry has the options of the module `kapsule_pool`.",
        ),
        "muster_jobs": Option(a_list(a_map(IN_A_SET)), "The jobs, at most 2,000, which run as one set."),
    },
    blank=(None, "", [], {}),
)
