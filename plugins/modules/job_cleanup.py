#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_cleanup
short_description: Remove the Jobs and pods that this collection has left behind
description:
  - Deletes, with their pods, the collection's Jobs that finished more than O(older_than) ago, that never started
    within it, or whose main container has ended while another lingers. Also deletes pods whose Job is gone.
  - Of a Job that succeeded, or whose outcome is unknown, it removes only the pods. That Job keeps the work from
    running twice, and only its C(ttl) ends it.
  - If only a container that a webhook added lingers after a success, it records the success and removes the pod.
  - It never touches a healthy running Job, one that a queue has suspended, or one that the collection did not create.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.options.job_cleanup, muster.kube.kubernetes, muster.kube.attributes]
"""

EXAMPLES = r"""
- name: Nothing is left of the jobs of yesterday
  muster.kube.job_cleanup:
    all_namespaces: true
    older_than: 1d
"""

RETURN = r"""
deleted:
  description:
    - What was removed, each with its C(kind), C(namespace), C(name) and C(reason).
    - The reason is V(finished), V(never_started), V(lingering) or V(orphaned).
  returned: success
  type: list
  elements: dict
"""

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._job.cleanup import clean_up
from ..module_utils._job.options.table import CLEANUP
from ..module_utils._job.running.survey import scope
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    read = CLEANUP.read(params)
    cluster = Cluster.connect(params)
    deleted = clean_up(cluster, scope(cluster, read), read["older_than"], check_mode)
    before = {f"{item['kind']} {item['namespace']}/{item['name']}": item["reason"] for item in deleted}
    return {"changed": bool(deleted), "deleted": deleted, "diff": {"before": before, "after": {}}}


MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(CLEANUP)}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
