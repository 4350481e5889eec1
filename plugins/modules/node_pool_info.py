#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_pool_info
short_description: Read the node pools on your own machines
version_added: 0.1.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - Returns the pools that are stored in the cluster, in the words of M(muster.kube.node_pool).
  - No match gives an empty list.
extends_documentation_fragment: [muster.kube.options.node_pool_info, muster.kube.kubernetes, muster.kube.attributes]
seealso:
  - module: muster.kube.node_pool
  - module: muster.kube.kapsule_pool_info
"""

EXAMPLES = r"""
- name: One pool's options and nodes are known
  muster.kube.node_pool_info:
    name: builders
  register: builders

- name: The nodes of the CI pools that are not ready are known
  muster.kube.node_pool_info:
    tags: [ci]
    query: "[].nodes[?status != 'ready'][].name"
  register: ailing
"""

RETURN = r"""
pools:
  description: The pools by name, each as M(muster.kube.node_pool) returns it.
  returned: success
  type: list
  elements: dict
result:
  description: The value of O(query).
  returned: when O(query) is given
  type: raw
"""

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster.info import find_pools
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._pool.options.table import INFO
from ..module_utils._query import compile_query
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    read = INFO.read(params)
    query = compile_query(read["query"])
    pools = find_pools(Cluster.connect(params), read["name"], read["tags"] or ())
    return {"pools": pools, **query(pools)}


MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(INFO)}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
