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
extends_documentation_fragment: [muster.kube.kubernetes, muster.kube.attributes]
options:
  name:
    description: Any text. With O(run_id) it identifies the job, and the Job's name is derived from the two.
    type: raw
    required: true
  namespace:
    description: Defaults to E(MUSTER_NAMESPACE), then the context's, the service account's, and V(default).
    type: raw
  run_id:
    description: Ties the jobs of one run together. They prefer the same node, and share a O(cache).
    type: raw
  image:
    description: The main container's image. Required, unless O(from_pod) or O(pod_spec) gives one.
    type: raw
  command:
    description: The command, as a list, or as text that is split into words. No shell runs it, so an unquoted
      operator such as C(&&) in the text is refused.
    type: raw
  args:
    description: The arguments, in the same forms.
    type: raw
  env:
    description:
      - Variables, as a map or as a Kubernetes list. C($(NAME)) in a value stays text.
      - The value of one that is named like a credential, such as C(DB_PASSWORD), is masked in all output.
    type: raw
  env_from:
    description: A list, as a container's C(envFrom).
    type: list
    elements: dict
  working_dir:
    description: The main container's working directory.
    type: raw
  resources:
    description: The main container's C(requests) and C(limits).
    type: dict
  service_account:
    description: The pod's service account. Without one, and without O(from_pod), the pod gets no token.
    type: raw
  image_pull_secrets:
    description: The names of Secrets to pull images with.
    type: list
    elements: raw
  volumes:
    description: A list, as a pod's C(volumes).
    type: list
    elements: dict
  volume_mounts:
    description: A list, as the main container's C(volumeMounts).
    type: list
    elements: dict
  pool:
    description: The pool to run on, own or Kapsule. The pod selects it and tolerates its taints.
    type: raw
  from_pod:
    description:
      - A pod whose spec is cloned, as C(NAME) or C(NAMESPACE/NAME).
      - What admission webhooks added to it is left out, since they add it to the job's pod too.
      - V(self) is the pod that Ansible runs in, which is E(MUSTER_POD_NAME), else the host name.
    type: raw
  container:
    description: The main container's name. Defaults to the first of the clone or of O(pod_spec), else V(main).
    type: raw
  keep_containers:
    description: The clone's other containers that are kept, as sidecars.
    type: list
    elements: str
  pod_spec:
    description:
      - Part of a pod's spec, merged over the clone. Lists of named items merge by name, and null removes a field.
      - The options above win over both.
    type: dict
  sidecars:
    description: Containers that run beside the main one and are stopped when it ends. Each has a name and an image.
    type: list
    elements: dict
  cache:
    description:
      - A directory on the node, as a map of C(host_path) (V(/var/cache/muster)), C(mount_path) (V(/cache)) and
        C(key). Each key has its own directory. With no key, each namespace has its own.
      - A run's later jobs with that key and pool go to the node where the first one ran.
    type: dict
  patch:
    description: Merged over the whole Job, last, in the same way as O(pod_spec). It cannot rename the Job.
    type: dict
  objects:
    description:
      - ConfigMaps, Secrets and PersistentVolumeClaims that exist before the pod starts and go when the Job goes.
      - A Secret's values are masked in all output.
    type: list
    elements: dict
  files:
    description:
      - Files or folders where the module runs, which are in the pod before the command starts. Each is a map of
        C(src), C(dest) and a list C(exclude). As for M(ansible.builtin.copy), a C(src) that ends in C(/) means the
        folder's contents.
      - Private files within a folder, such as C(.env), C(.ssh) and C(.git), are left out unless an item names them.
      - Their contents are part of what makes a job differ.
    type: list
    elements: raw
  artifacts:
    description:
      - Folders that are collected when the command ends, also when it fails. Each is a map of C(path), a C(dest) to
        save it in, and C(optional), without which a folder that is missing or empty is an error.
      - In a set, the jobs that need this one find each under C(/inputs/JOB/FOLDER).
    type: list
    elements: raw
  network:
    description:
      - What the job can reach. V(cluster), the default, is all that any pod can. V(internet) is DNS and public
        addresses, and no pod, Service, node or link-local address. V(none) is nothing.
      - With the last two, nothing can reach the job either, and its command does not run unless NetworkPolicy is
        enforced.
    type: str
  helper_image:
    description:
      - The image of the containers that move O(files) and O(artifacts), hold a pod for O(keep_failed), and wait
        for O(network).
      - Defaults to E(MUSTER_HELPER_IMAGE), then V(docker.io/library/busybox:1.37.0).
    type: str
  keep_failed:
    description: For how long the pod of the last try stays after a failure, with its files and a shell.
    type: raw
  schedule:
    description: When to run, in cron's five fields or as V(@daily) and the like. The job is then a CronJob.
    type: str
  timezone:
    description: The IANA time zone of O(schedule). Defaults to V(UTC).
    type: str
  overlap:
    description:
      - When a scheduled run is due while the last goes on, V(skip) it (the default), V(replace) that one, or V(allow)
        both.
    type: str
  matrix:
    description:
      - A list of at most 1000 maps of variables. The command runs once for each, as one Indexed Job.
      - It needs O(command), and C(/bin/sh) in the image.
    type: list
    elements: dict
  parallelism:
    description: How many entries of the O(matrix) run at once. Defaults to all.
    type: raw
  retries:
    description: How often a failed pod is tried again, for each entry of a O(matrix).
    type: raw
    default: 0
  start_timeout:
    description:
      - How long the job may take to get running, as seconds or a form such as V(90s) or V(1h30m).
      - The time that it waits in a queue, or for a quota, counts here.
    type: raw
    default: 5m
  timeout:
    description: How long it may then run, with all its retries and entries.
    type: raw
    default: 1h
  ttl:
    description: How long the finished Job stays, or V(never). Defaults to V(20m) with a O(run_id), else V(never).
    type: raw
  wait:
    description: Whether to follow the job to its end. A later task with the same options re-attaches to it.
    type: bool
    default: true
  rerun:
    description: Run again although an identical job has succeeded.
    type: bool
    default: false
  state:
    description: V(present), or V(absent) to delete the Job or CronJob with its pods and objects.
    type: str
    default: present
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
from ..module_utils._job.options.spec import OPTIONS
from ..module_utils._job.task import run_jobs
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._options import a_list, a_map

ARGUMENT_SPEC = {
    **CONNECTION_OPTIONS,
    **{option: {"type": "raw"} for option in OPTIONS},
    "name": {"type": "raw", "required": True},
    "image_pull_secrets": {**a_list("raw", commas=True), "no_log": False},
    **{option: {"type": "str"} for option in ("helper_image", "schedule", "timezone", "overlap", "network")},
    "env_from": a_list("dict"),
    "resources": a_map(),
    "volumes": a_list("dict"),
    "volume_mounts": a_list("dict"),
    "keep_containers": a_list("str", commas=True),
    "pod_spec": a_map(),
    "sidecars": a_list("dict"),
    "cache": a_map(),
    "patch": a_map(),
    "objects": a_list("dict"),
    "files": a_list("raw"),
    "artifacts": a_list("raw"),
    "matrix": a_list("dict"),
    "retries": {"type": "raw", "default": 0},
    "start_timeout": {"type": "raw", "default": "5m"},
    "timeout": {"type": "raw", "default": "1h"},
    "wait": {"type": "bool", "default": True},
    "rerun": {"type": "bool", "default": False},
    "state": {"type": "str", "default": "present"},
}


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    jobs, diff = run_jobs(SetSpec.of_one(params), params, check_mode, report)
    (result,) = jobs.values()
    return {**result, "diff": diff}


MODULE = Module(ARGUMENT_SPEC, run, find_secrets=secrets_in)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
