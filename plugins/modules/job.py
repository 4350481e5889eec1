#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job
short_description: Run a command as a Kubernetes Job, and follow it to its end
description:
  - Runs one unit of work in a pod of its own, shows its output as it comes, and returns RV(rc) and RV(stdout).
  - A job that fails, or cannot start, fails the task within seconds, with the cause and a remedy. What can pass by
    itself, such as a full quota or a queue, is waited for until O(start_timeout).
  - The job's own containers decide its result, and not one that a webhook adds, such as a service mesh's proxy.
  - The finished Job is the record of success. An identical job that succeeded is not run again, one that is running
    is re-attached to, and one that failed or differs is replaced once its pods are gone.
  - Timeouts, O(retries), O(parallelism) and O(ttl) do not make a job differ.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.options.job, muster.kube.kubernetes, muster.kube.attributes]
seealso:
  - module: muster.kube.job_set
  - module: muster.kube.job_info
  - module: muster.kube.job_cleanup
"""

EXAMPLES = r"""
- name: The database is migrated, once
  muster.kube.job:
    name: migrate to 42
    image: registry.example.com/shop:42
    command: [./manage.py, migrate]
    env_from: [{secretRef: {name: shop-database}}]
    timeout: 10m

- name: The tests pass on every version of Python
  muster.kube.job:
    name: test
    run_id: build-1207
    pool: builders
    image: toolchain:1
    command: tox
    matrix: [{TOXENV: py311}, {TOXENV: py312}, {TOXENV: py313}]
    cache: {mount_path: /root/.cache, key: pip}

- name: The report is made in a copy of the pod that runs Ansible
  muster.kube.job:
    name: report
    from_pod: self
    command: [./report.sh]
    resources: {limits: {memory: 4Gi}}
    rerun: true
"""

RETURN = r"""
rc:
  description: The exit code. It is -1 for a job that failed without one, and for a matrix the first failed entry's.
  returned: when the job has finished, and in check mode
  type: int
stdout:
  description: The last try's log, which holds stderr too. At most its last MiB.
  returned: always
  type: str
stdout_lines:
  description: The same, as lines.
  returned: always
  type: list
  elements: str
stdout_truncated:
  description: Whether RV(stdout) is only part of the log.
  returned: always
  type: bool
outputs:
  description:
    - The JSON that the job wrote to the file E(MUSTER_OUTPUTS), its termination log. A list for a matrix.
    - At most 4096 bytes, nested at most 64 deep.
  returned: unless the job wrote something else, or they are lost with its pod
  type: raw
holds_secrets:
  description: True. The result is registered whole, and is hidden from the output as under C(no_log).
  returned: when another returned value holds a secret
  type: bool
files_left_out:
  description: The private files and folders that were not sent.
  returned: for a job with files
  type: list
  elements: str
status:
  description: The same as RV(job.status).
  returned: always
  type: str
succeeded_at:
  description: When an identical job succeeded, in RFC 3339 form.
  returned: when the job was not run for that reason
  type: str
artifacts:
  description: For each of O(artifacts), its C(path) and C(dest), and the C(size) and C(checksum) of its tar archive.
  returned: for a job with artifacts
  type: list
  elements: dict
schedule:
  description: The job's entry in the C(schedules) of M(muster.kube.job_info), with its last and its next run.
  returned: for a job with a schedule
  type: dict
matrix:
  description: For each entry, its C(index), C(status), C(reason), C(node), C(rc), C(stdout) and C(outputs).
  returned: for a matrix
  type: list
  elements: dict
job:
  description: The Job.
  returned: always
  type: dict
  contains:
    name:
      description: Its name in the cluster.
      type: str
    namespace:
      description: Its namespace.
      type: str
    status:
      description: V(pending), V(running), V(succeeded), V(failed), V(scheduled), or V(absent) with O(state=absent).
      type: str
    reason:
      description: One word for the cause, such as V(Completed), V(Error), V(OOMKilled) or V(ImagePullFailed).
      type: str
    node:
      description: Where it ran.
      type: str
    duration:
      description: For how many seconds it ran.
      type: int
    pods:
      description: Each pod's C(name), C(node), C(phase) and C(rc).
      type: list
      elements: dict
manifest:
  description: The Job that would be created.
  returned: in check mode
  type: dict
"""

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._job.options.sensitive import secrets_in
from ..module_utils._job.options.sets import SetSpec
from ..module_utils._job.options.table import JOB
from ..module_utils._job.task import run_jobs
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    jobs, diff = run_jobs(SetSpec.of_one(params), params, check_mode, report)
    (result,) = jobs.values()
    return {**result, "diff": diff}


MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(JOB)}, run, find_secrets=secrets_in)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
