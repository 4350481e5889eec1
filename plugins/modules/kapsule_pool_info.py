#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kapsule_pool_info
short_description: Read the node pools of a Scaleway Kapsule cluster
version_added: 0.1.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - Finds a pool by its id, or a cluster's pools, and returns them in the words of M(muster.kube.kapsule_pool).
  - No match gives an empty list. A cluster that does not exist is an error.
extends_documentation_fragment:
  - muster.kube.scaleway
  - muster.kube.attributes
options:
  id:
    description: The pool's UUID, alone or after its region, as in C(fr-par/<uuid>). Give this or O(cluster_id).
    type: str
    aliases: [pool_id]
  cluster_id:
    description: The cluster's UUID, alone or after its region.
    type: str
  name:
    description: Only the pool of exactly this name. A pool that replaced another answers to both of its names.
    type: raw
  tags:
    description: Only pools that have all of these tags.
    type: list
    elements: str
  query:
    description: A JMESPath expression over RV(pools). It needs the Python package jmespath.
    type: str
seealso:
  - module: muster.kube.kapsule_pool
"""

EXAMPLES = r"""
- name: One pool's options and nodes are known
  muster.kube.kapsule_pool_info:
    cluster_id: fr-par/11111111-2222-3333-4444-555555555555
    name: web
  register: web

- name: The address of every node is known
  muster.kube.kapsule_pool_info:
    cluster_id: fr-par/11111111-2222-3333-4444-555555555555
    query: "[].nodes[].addresses[]"
  register: addresses
"""

RETURN = r"""
pools:
  description: The pools, oldest first, each as M(muster.kube.kapsule_pool) returns it.
  returned: success
  type: list
  elements: dict
result:
  description: The value of O(query).
  returned: when O(query) is given
  type: raw
"""

from typing import Any

from ..module_utils._clients.scaleway_settings import SCALEWAY_OPTIONS
from ..module_utils._kapsule.lookup import find_pools
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._options import a_list
from ..module_utils._query import compile_query

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    "id": {"type": "str", "aliases": ["pool_id"]},
    "cluster_id": {"type": "str"},
    "name": {"type": "raw"},
    "tags": a_list("str", commas=True),
    "query": {"type": "str"},
    **SCALEWAY_OPTIONS,
}


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    query = compile_query(params["query"])
    pools = find_pools(params, report)
    return {"pools": pools, **query(pools)}


MODULE = Module(ARGUMENT_SPEC, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
