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
extends_documentation_fragment: [muster.kube.options.kapsule_pool_info, muster.kube.scaleway, muster.kube.attributes]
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

from ..module_utils._kapsule.lookup import find_pools
from ..module_utils._kapsule.table import INFO
from ..module_utils._module import Module
from ..module_utils._reference import argument_spec

MODULE = Module(argument_spec(INFO), find_pools)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
