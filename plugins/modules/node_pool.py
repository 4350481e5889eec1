#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_pool
short_description: Manage a node pool on your own machines
version_added: 0.1.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - Stores a pool in the cluster, picks its members from the candidate machines, and keeps their labels and taints.
  - It does all that needs only the API server, such as adopting and releasing nodes and rolling out a C(NoExecute)
    taint. What needs a host is returned as RV(plan). The playbook C(muster.kube.pools) carries that out, and heals and
    autoscales.
  - An option that is left out keeps its current value, and C({}), C([]) and C("") clear one. The defaults named below
    hold for a new pool.
  - A duration is a number of seconds, or a form such as V(90s), V(5m) or V(1h30m).
extends_documentation_fragment:
  - muster.kube.options.node_pool
  - muster.kube.kubernetes
  - muster.kube.attributes
seealso:
  - module: muster.kube.node_pool_info
  - module: muster.kube.kapsule_pool
"""

EXAMPLES = r"""
- name: Three nodes that are in the cluster already form a pool for CI
  muster.kube.node_pool:
    name: builders
    machines: [big-1, big-2, big-3]
    size: 3
    adopt: true
    labels: {workload: ci}
    taints: ["dedicated=ci:NoSchedule"]

- name: The pool has no taints, and its other options stay
  muster.kube.node_pool:
    name: builders
    taints: []

- name: Two machines in different racks are set aside for a pool
  muster.kube.node_pool:
    name: web
    machines:
      - {name: web-1, failure_domain: rack-a}
      - {name: web-2, failure_domain: rack-a}
      - {name: web-3, failure_domain: rack-b}
    size: 2
    version: "1.34"
    upgrade_policy: {max_surge: 1, max_unavailable: 0}
  register: web

- name: The pool's nodes are drained and released
  muster.kube.node_pool:
    name: builders
    state: absent
    drain: {timeout: 20m}
"""

RETURN = r"""
pool:
  description: Every option under its own name, and the values below. None once the pool is gone.
  returned: success
  type: dict
  contains:
    id:
      description: The pool's name, which is its identity.
      type: str
    provider:
      description: Always V(machines).
      type: str
    status:
      description: V(ready), V(scaling), V(upgrading), V(deleting), or V(warning) while a member is unwell or set aside.
      type: str
    current_size:
      description: How many members are nodes now.
      type: int
    switched_off:
      description: The machines that the pool has switched off, or fenced.
      type: list
      elements: str
    created_at:
      description: When the pool was created, in RFC 3339 form.
      type: str
    updated_at:
      description: When its record last changed.
      type: str
    nodes:
      description:
        - The members, each with C(name), C(machine), C(addresses), C(version), C(cordoned), C(adopted) and C(status).
        - The status is V(creating), V(ready), V(not_ready), V(upgrading), V(held), V(maintenance) or V(deleting).
      type: list
      elements: dict
plan:
  description: What is left to do on hosts, in order. In check mode, also what the module itself would do in waves.
  returned: success
  type: list
  elements: dict
  contains:
    wave:
      description: Steps with the same number are taken together.
      type: int
    verb:
      description: V(join), V(update) (no drain), V(drain) (drain, then update) or V(retire).
      type: str
    machine:
      description: The machine's name, in lower case.
      type: str
    node:
      description: Its node's name.
      type: str
    reason:
      description: Why the step is needed.
      type: str
"""


from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._module import Module
from ..module_utils._pool.options import table
from ..module_utils._reference import argument_spec
from ..module_utils._run.node_pool import ensure_pool

MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(table.MODULE, defaults=False)}, ensure_pool)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
