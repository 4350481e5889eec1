#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kapsule_pool
short_description: Manage a node pool of a Scaleway Kapsule cluster
version_added: 0.1.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - Creates, updates, upgrades, replaces or deletes a pool, and waits for its nodes.
  - An option that is left out keeps its current value, so an existing pool can be taken over as it is.
    V({}) and V([]) clear.
  - A fixed option cannot change on an existing pool. A difference in one is refused, unless O(replace=true).
extends_documentation_fragment:
  - muster.kube.options.kapsule_pool
  - muster.kube.scaleway
  - muster.kube.attributes
seealso:
  - module: muster.kube.kapsule_pool_info
"""

EXAMPLES = r"""
- name: A tainted pool grows from nothing when builds need it
  muster.kube.kapsule_pool:
    cluster_id: fr-par/11111111-2222-3333-4444-555555555555
    name: burst
    node_type: PRO2-S
    size: 0
    max_size: 10
    autoscaling: true
    labels: {workload: ci}
    taints: ["dedicated=ci:NoSchedule"]

- name: The pool has followed its cluster to 1.34, with no node missing meanwhile
  muster.kube.kapsule_pool:
    cluster_id: fr-par/11111111-2222-3333-4444-555555555555
    name: web
    version: "1.34"
    upgrade_policy: {max_surge: 1, max_unavailable: 0}

- name: The pool runs on larger machines
  muster.kube.kapsule_pool:
    cluster_id: fr-par/11111111-2222-3333-4444-555555555555
    name: web
    node_type: PRO2-M
    replace: true

- name: The pool is gone
  muster.kube.kapsule_pool:
    cluster_id: fr-par/11111111-2222-3333-4444-555555555555
    name: burst
    state: absent
"""

RETURN = r"""
actions:
  description: What was done, or would be in check mode.
  returned: success
  type: list
  elements: str
  sample: ["update size, labels", "upgrade to 1.34.3"]
pool:
  description:
    - The pool, with each option that describes it under the option's name, and the values below.
      Null with O(state=absent).
    - In check mode the options are as they would be, and the rest as it is now.
  returned: on success, and when a wait fails
  type: dict
  contains:
    id:
      description: The pool's UUID. Null in check mode for a pool that is yet to be created.
      type: str
    provider:
      description: Always V(kapsule).
      type: str
    scaleway_name:
      description: The name that Scaleway shows, which has a suffix after a replacement.
      type: str
    status:
      description: Scaleway's word for the pool's state, such as V(ready), V(scaling), V(upgrading) or V(warning).
      type: str
    error_message:
      description: Scaleway's account of what is wrong with the pool, or null.
      type: str
    current_size:
      description: How many nodes exist, ready or not.
      type: int
    created_at:
      description: When the pool was created, in RFC 3339 form.
      type: str
    updated_at:
      description: When the pool last changed, in RFC 3339 form.
      type: str
    nodes:
      description: Each node's C(name), C(status), public C(addresses), C(id), C(provider_id) and C(error_message).
      type: list
      elements: dict
"""


from ..module_utils._kapsule.reconcile import reconcile
from ..module_utils._kapsule.spec import WantedPool
from ..module_utils._kapsule.table import POOL
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    return reconcile(WantedPool.parse(params), params, check_mode, report)


MODULE = Module(argument_spec(POOL), run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
