#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_info
short_description: List the jobs that this collection has run
description:
  - Lists the collection's jobs with their pods, oldest first, and its schedules. Other Jobs are left out.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.kubernetes, muster.kube.attributes]
options:
  namespace:
    description: It defaults as in M(muster.kube.job).
    type: raw
  all_namespaces:
    description: Look in every namespace, whatever O(namespace) says.
    type: bool
    default: false
  name:
    description: Only the jobs that were given this name, or the Job that has it.
    type: raw
  run_id:
    description: Only this run's jobs.
    type: raw
  pool:
    description: Only the jobs on this pool.
    type: raw
  status:
    description: Only the jobs that are V(pending), V(running), V(succeeded) or V(failed).
    type: str
  logs:
    description: Also return the end of the log of each container, sidecars and earlier tries too.
    type: bool
    default: false
  query:
    description: A JMESPath expression over the list RV(jobs). Its value is returned as RV(result).
    type: str
"""

EXAMPLES = r"""
- name: The failed jobs of every namespace are known
  muster.kube.job_info:
    all_namespaces: true
    status: failed
    query: "[].{name: name, why: reason}"
  register: failures
"""

RETURN = r"""
jobs:
  description:
    - Each job's C(name) as it was given, C(job_name) in the cluster, C(namespace), C(run_id), C(set), C(pool) and
      C(created_at).
    - Also its C(status), C(reason), C(node), C(duration), C(pods), C(rc) and C(outputs), as in M(muster.kube.job).
    - Its C(scheduled) is true for a run of a job that has a schedule.
    - With O(logs), its C(logs) lists a C(pod), C(container), C(text), C(truncated) and C(error) for each container.
  returned: success
  type: list
  elements: dict
schedules:
  description:
    - Each scheduled job's C(name), C(cron_job_name), C(namespace), C(set), C(pool), C(schedule) and C(timezone).
    - Also whether it is C(suspended), how many runs are C(running), its C(next_run), and the C(last_run) that has
      ended, with its C(last_status). If that is V(failed), there is a warning.
  returned: success
  type: list
  elements: dict
result:
  description: The value of O(query).
  returned: with a query
  type: raw
"""

from ..module_utils import _values as values
from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._job.cron_jobs import list_schedules, warn_of
from ..module_utils._job.listing import STATUSES, list_jobs
from ..module_utils._job.options.table import any_name
from ..module_utils._job.running.survey import SCOPE_OPTIONS, scope
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._pool.options.names import pool_name
from ..module_utils._query import compile_query

ARGUMENT_SPEC = {
    **CONNECTION_OPTIONS,
    **SCOPE_OPTIONS,
    "name": {"type": "raw"},
    "run_id": {"type": "raw"},
    "pool": {"type": "raw"},
    "status": {"type": "str"},
    "logs": {"type": "bool", "default": False},
    "query": {"type": "str"},
}


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    parsers = {"name": any_name, "run_id": any_name, "pool": pool_name}
    filters = {key: parse(params[key], key) for key, parse in parsers.items() if params[key] not in (None, "")}
    status = values.choice(params["status"], "status", STATUSES) if params["status"] else None
    query = compile_query(params["query"])
    cluster = Cluster.connect(params)
    namespace = scope(cluster, params)
    jobs = list_jobs(cluster, namespace, report.secrets, status=status, with_logs=params["logs"], **filters)
    schedules = [
        each
        for each in list_schedules(cluster, namespace)
        if all(each.get(key) == value for key, value in filters.items())
    ]
    warn_of(schedules, report)
    return {"jobs": jobs, "schedules": schedules, **query(jobs)}


MODULE = Module(ARGUMENT_SPEC, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
