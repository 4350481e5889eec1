#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_job_declared
short_description: Internal. Run the inventory's jobs as one set
description:
  - Internal to the playbook C(muster.kube.jobs). It carries no promise; use M(muster.kube.job_set).
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.kubernetes, muster.kube.attributes]
options:
  jobs:
    description: The value of C(muster_jobs).
    type: raw
  pools:
    description: The value of C(muster_pools). In check mode these pools need not be in the cluster yet.
    type: raw
"""

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS, FROM_VARIABLES
from ..module_utils._job.options import declared
from ..module_utils._job.options.sensitive import secrets_in
from ..module_utils._job.reporting import results
from ..module_utils._job.task import run_jobs
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._reports import Planned

ARGUMENT_SPEC = {**CONNECTION_OPTIONS, "jobs": {"type": "raw"}, "pools": {"type": "raw"}}


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    wanted = declared.parse_declared(params["jobs"])
    promised = declared.declared_pool_names(params["pools"]) if check_mode and wanted.jobs else set()
    jobs, diff = run_jobs(wanted, {**params, FROM_VARIABLES: True}, check_mode, report, dict.fromkeys(promised, ()))
    # Ansible prints a failed task's whole result on one line, which would push the message off the screen.
    statuses = {name: job["status"] for name, job in jobs.items()}
    report.plan += [
        Planned("jobs", "run" if job["status"] != "absent" else "remove", reason=name)
        for name, job in jobs.items()
        if job["changed"]
    ]
    return {**results.of_set(declared.SET_NAME, jobs), "jobs": statuses, "diff": diff}


MODULE = Module(ARGUMENT_SPEC, run, find_secrets=secrets_in)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
