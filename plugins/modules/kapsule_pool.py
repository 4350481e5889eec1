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
  - muster.kube.scaleway
  - muster.kube.attributes
options:
  name:
    description: The pool's name, which identifies it within the cluster. It must be a valid label value.
    type: raw
    required: true
  cluster_id:
    description: The cluster's UUID, alone or after its region, as in C(fr-par/<uuid>).
    type: raw
    required: true
  state:
    description: V(present), the default, or V(absent), which deletes the pool and its nodes.
    type: raw
  node_type:
    description: The Instance type, such as V(PRO2-S), or V(external). Required at creation. Fixed.
    type: raw
  size:
    description: The number of nodes. Required at creation. With O(autoscaling=true) it counts only at creation.
    type: raw
  min_size:
    description: The fewest nodes that the autoscaler leaves. At creation it defaults to 1, or 0 if O(size=0).
    type: raw
  max_size:
    description: The most nodes that the autoscaler makes. At creation it defaults to O(size).
    type: raw
  autoscaling:
    description: Whether Scaleway sizes the pool to its pods. False at creation.
    type: bool
  autohealing:
    description: Whether Scaleway restarts and then replaces nodes that stay unready. False at creation.
    type: bool
  version:
    description:
      - The Kubernetes version, quoted, such as V("1.34") or V("1.34.3"). A pool at another version is upgraded.
      - Kapsule creates and upgrades pools only at their cluster's version.
    type: raw
  kubelet_config:
    description: A map of kubelet settings in camelCase, with text values. Kapsule allows a few for each version.
    type: dict
    aliases: [kubelet_args]
  labels:
    description: A map of the nodes' labels. The label C(muster.kube/pool), where a pool has it, is kept.
    type: raw
  taints:
    description: The nodes' taints, each C(key=value:Effect), C(key:Effect) or a map of C(key), C(value) and C(effect).
    type: raw
  startup_taints:
    description: Taints that a new node starts with, for something else to remove. Written as O(taints).
    type: raw
  tags:
    description: A list of Scaleway tags. Their order does not count.
    type: list
    elements: str
  upgrade_policy:
    description: A map of C(max_unavailable) and C(max_surge), as numbers of nodes. They are 1 and 0 at creation.
    type: dict
  zone:
    description:
      - The nodes' zone, such as V(fr-par-2). Fixed.
      - At creation it defaults to E(SCW_DEFAULT_ZONE) or the profile's, if that is in the region, and otherwise to
        the region's first zone.
    type: raw
  container_runtime:
    description: The container runtime. V(containerd) at creation. Fixed.
    type: raw
  placement_group_id:
    description: The id of the nodes' placement group, or an empty string for none. Fixed.
    type: raw
  root_volume_type:
    description: V(l_ssd), V(sbs_5k), V(sbs_15k) or, on old pools, V(b_ssd). Scaleway chooses by default. Fixed.
    type: raw
  root_volume_size_in_gb:
    description: The root volume's size in units of 10^9 bytes, at least 20. Scaleway chooses by default. Fixed.
    type: raw
  public_ip_disabled:
    description: Whether the nodes go without a public address. False at creation. Fixed.
    type: bool
  security_group_id:
    description: The id of the nodes' security group. Scaleway chooses by default.
    type: raw
  replace:
    description:
      - Whether a changed fixed option may replace the pool. False by default.
      - The old pool is deleted only when a new one has as many ready nodes, whatever O(wait_for_pool_ready) says.
        A rerun finishes a replacement that was interrupted.
      - With a new O(node_type), the root volume's type and size are Scaleway's choice unless they are given.
    type: bool
  wait_for_pool_ready:
    description: Whether to wait until every node is ready, or the pool is gone. True by default.
    type: bool
  wait_timeout:
    description: How long the task may wait in all, in seconds or as V(90s), V(5m) or V(1h30m). V(30m) by default.
    type: raw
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

from typing import Any

from ..module_utils._clients.scaleway_settings import SCALEWAY_OPTIONS
from ..module_utils._kapsule.reconcile import reconcile
from ..module_utils._kapsule.spec import OPTIONS, WantedPool
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._options import a_boolean, a_list, a_map

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    **{option: {"type": "raw"} for option in OPTIONS},
    "name": {"type": "raw", "required": True},
    "cluster_id": {"type": "raw", "required": True},
    "kubelet_config": {**a_map(blank_clears=True), "aliases": ["kubelet_args"]},
    "autoscaling": a_boolean(),
    "autohealing": a_boolean(),
    "public_ip_disabled": a_boolean(),
    "replace": a_boolean(),
    "wait_for_pool_ready": a_boolean(),
    "upgrade_policy": a_map(blank_clears=True),
    "tags": a_list("str", commas=True, blank_clears=True),
    **SCALEWAY_OPTIONS,
}


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    return reconcile(WantedPool.parse(params), params, check_mode, report)


MODULE = Module(ARGUMENT_SPEC, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
