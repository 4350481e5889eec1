#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_info
short_description: List the jobs that this collection has run
description:
  - Lists the collection's jobs with their pods, oldest first, and its schedules. Other Jobs are left out.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.options.job_info, muster.kube.kubernetes, muster.kube.attributes]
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

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._job.cron_jobs import list_schedules, warn_of
from ..module_utils._job.listing import list_jobs
from ..module_utils._job.options.table import INFO
from ..module_utils._job.running.survey import scope
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._query import compile_query
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    read = INFO.read(params)
    query = compile_query(read["query"])
    filters = {key: read[key] for key in ("name", "run_id", "pool") if read[key]}
    cluster = Cluster.connect(params)
    namespace = scope(cluster, read)
    jobs = list_jobs(cluster, namespace, report.secrets, status=read["status"], with_logs=read["logs"], **filters)
    schedules = [
        each
        for each in list_schedules(cluster, namespace)
        if all(each.get(key) == value for key, value in filters.items())
    ]
    warn_of(schedules, report)
    return {"jobs": jobs, "schedules": schedules, **query(jobs)}


MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(INFO)}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
