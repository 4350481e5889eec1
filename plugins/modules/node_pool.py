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
  - muster.kube.kubernetes
  - muster.kube.attributes
options:
  name:
    description: The pool's name. It is the value of the label C(muster.kube/pool) on the members.
    type: raw
    required: true
  state:
    description: V(absent) retires every member. The pool's record goes with the last one.
    type: str
    default: present
  size:
    description: How many members the pool has. Required at creation. With O(autoscaling) it counts only then.
    type: raw
  min_size:
    description: The fewest members that autoscaling leaves. At first 1, or 0 if O(size) is 0.
    type: raw
  max_size:
    description: The most members that autoscaling makes. At first O(size).
    type: raw
  autoscaling:
    description: Whether the playbooks grow the pool for pending pods and shrink it when underused. At first V(false).
    type: bool
  autohealing:
    description: Whether the playbooks restart, and then replace, a member that stays NotReady. At first V(false).
    type: bool
  version:
    description:
      - The members' kubelet version, as quoted text such as V("1.34") or V("1.34.3"). A change drains each member.
      - V(cluster) follows the API server's version.
      - With none, a member keeps its version, and a blank machine gets the API server's.
    type: raw
  kubelet_config:
    description: KubeletConfiguration fields, merged over each host's own. A change restarts each member's kubelet.
    type: dict
    aliases: [kubelet_args]
  labels:
    description: The members' labels, as a map. Other people's labels are left alone.
    type: raw
  taints:
    description:
      - The members' taints, as a list of V(key=value:Effect) or of maps with C(key), C(value) and C(effect).
      - A new C(NoExecute) taint reaches each member after a drain, within O(upgrade_policy).
    type: raw
  startup_taints:
    description: Taints that a member registers with. Something else removes them, and they are never put back.
    type: raw
  tags:
    description: A list of words, by which M(muster.kube.node_pool_info) and the inventory plugin find the pool.
    type: list
    elements: str
  upgrade_policy:
    description:
      - A map of C(max_unavailable) (at first 1) and C(max_surge) (at first 0), as numbers or percentages of O(size).
      - Surge rounds up and needs spare machines. Unavailable rounds down.
    type: dict
  wait_for_pool_ready:
    description: Whether to wait until every member that has joined is Ready. At first V(true).
    type: bool
  wait_timeout:
    description: How long to wait for a member to be Ready. At first V(10m).
    type: raw
  node_type:
    description: Only machines of this C(node_type) are candidates.
    type: raw
  zone:
    description: Only machines in this C(zone) are candidates.
    type: raw
  region:
    description: Only machines in this C(region) are candidates.
    type: raw
  container_runtime:
    description: V(containerd) (at first), or V(remote) for a runtime that is managed elsewhere.
    type: str
  machines:
    description:
      - The candidates, at most 5,000, each a node name or a map of C(name), C(node_type), C(zone), C(region) and
        C(failure_domain). The first three traits become the node's instance-type and topology labels.
      - Members are spread over failure domains, or over zones where a machine names none.
      - A member that is left out of the list is reported and stays a member. It is the first to go when O(size) falls.
    type: list
    elements: raw
  seed_images:
    description: Images to preload on every member, as the kubelet role's C(kubelet_seed_images) takes them.
    type: list
    elements: raw
  adopt:
    description:
      - Whether machines that are nodes already may become members. Only their membership, labels, taints and drains
        are managed, and they stay in the cluster when they leave the pool. At first V(false).
    type: bool
  takeover:
    description: As O(adopt), and the playbook hands each host to the kubelet role after a drain. At first V(false).
    type: bool
  abandon_volumes:
    description:
      - Lets a working member retire although it has the only copy of a local volume. Otherwise that is refused.
      - At first V(false).
    type: bool
  drain:
    description:
      - A map of C(timeout) (at first V(10m)), C(force) to evict pods that have no controller, and
        C(delete_emptydir_data) to evict pods that have emptyDir volumes.
      - Three more keys, each a duration or V(never) (at first), let a drain go on where it would time out.
        C(evict_jobs_after) evicts the pods of Jobs that long into the drain. C(skip_terminating_after) stops waiting
        for a pod that long after its grace period. C(skip_volumes_after) stops waiting for volumes to detach that long
        after the last pod went.
    type: dict
  healing:
    description:
      - A map of C(restart_after) (at first V(15m)) and C(replace_after) (V(30m)), both counted from when the member
        turned NotReady, and C(max_unhealthy) (V(20%)), above which none is replaced.
    type: dict
  scale_down:
    description:
      - A map of C(utilization) (at first V(0.5)) and C(after) (V(10m)). A member may go once its pods have requested
        less than that share of it for that long.
    type: dict
  hooks:
    description:
      - Your task files for C(before_drain), C(after_drain), C(before_uncordon), C(after_uncordon), C(check) and
        C(on_failure), as a map of paths. Those for C(power_on), C(power_off) and C(fence) run on the controller.
      - Only a playbook can run them, so for a pool with hooks the module returns all waves as RV(plan).
    type: dict
  power_timeout:
    description: How long a machine gets to answer after its C(power_on) hook. At first V(15m).
    type: raw
  patching:
    description:
      - What the playbook C(muster.kube.patch) does. A map of C(packages), which is V(security) (at first), V(all) or a
        list of names, and C(reboot), which is V(when_needed) (at first), V(always) or V(never).
      - Two more keys are durations, C(reboot_timeout) (at first V(15m)) and C(lock_timeout) (V(5m)), for which another
        program may hold the package manager's lock.
    type: dict
  soak:
    description: How long the first node of a roll must stay well before the others follow. At first 0.
    type: raw
  on_failure:
    description: V(rollback) (at first), or V(hold) to leave a node that fails cordoned and as it is.
    type: str
  windows:
    description: When working nodes may be disrupted, each as text such as V(Sat 22:00-02:00 Europe/Paris).
    type: list
    elements: raw
  ignore_windows:
    description: Drain and retire nodes also outside O(windows).
    type: bool
    default: false
  force_unlock:
    description: Take the lock on the pools even though another run holds it. That run stops at its next step.
    type: bool
    default: false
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

from typing import Any

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._module import Module
from ..module_utils._options import a_list, a_map
from ..module_utils._pool.options.spec import OPTIONS
from ..module_utils._run.node_pool import ensure_pool

ARGUMENT_SPEC: dict[str, dict[str, Any]] = {
    **{name: {"type": "raw"} for name in OPTIONS},
    **{name: {"type": "bool"} for name in ("autoscaling", "autohealing", "wait_for_pool_ready", "adopt", "takeover")},
    "abandon_volumes": {"type": "bool"},
    "name": {"type": "raw", "required": True},
    "state": {"type": "str", "default": "present"},
    "container_runtime": {"type": "str"},
    "kubelet_config": {**a_map(blank_clears=True), "aliases": ["kubelet_args"]},
    "hooks": a_map(blank_clears=True),
    "patching": a_map(blank_clears=True),
    "tags": a_list("str", commas=True, blank_clears=True),
    "upgrade_policy": a_map(blank_clears=True),
    "machines": a_list("raw", commas=True, blank_clears=True),
    "seed_images": a_list("raw", blank_clears=True),
    "drain": a_map(blank_clears=True),
    "healing": a_map(blank_clears=True),
    "scale_down": a_map(blank_clears=True),
    "windows": a_list("raw", blank_clears=True),
    "on_failure": {"type": "str"},
    "ignore_windows": {"type": "bool", "default": False},
    "force_unlock": {"type": "bool", "default": False},
    **CONNECTION_OPTIONS,
}

MODULE = Module(ARGUMENT_SPEC, ensure_pool)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
