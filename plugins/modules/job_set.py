#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_set
short_description: Run Kubernetes Jobs that depend on each other
description:
  - Starts each job the moment that its needs have succeeded, and gives it their outputs in E(MUSTER_INPUTS), as JSON
    by name. A job whose needs failed is skipped.
  - A rerun after a crash or a failure does only what is left, and what depends on that.
  - The jobs' TTLs start only when the whole set has succeeded.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.options.job_set, muster.kube.kubernetes, muster.kube.attributes]
seealso:
  - module: muster.kube.job
  - module: muster.kube.validate
    description: It lists the options of an entry of C(muster_jobs).
"""

EXAMPLES = r"""
- name: The release is built, tested and announced
  muster.kube.job_set:
    name: release
    run_id: build-1207
    defaults:
      pool: builders
      image: toolchain:1
      cache: {mount_path: /work, key: build-1207}
    jobs:
      - {name: compile, command: make}
      - {name: test, command: make test, needs: [compile]}
      - {name: package, command: make dist, needs: [compile]}
      - {name: announce, command: ./announce.sh, needs: [test, package], isolated: false}
"""

RETURN = r"""
jobs:
  description:
    - By name, what M(muster.kube.job) returns for each job.
    - Its C(status) is V(skipped) if it was not started, and its C(msg) then says why.
  returned: unless the input was refused
  type: dict
"""

from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._job.options.sensitive import secrets_in
from ..module_utils._job.options.sets import SetSpec
from ..module_utils._job.options.table import SET
from ..module_utils._job.reporting import results
from ..module_utils._job.task import isolate_all, run_jobs
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    wanted = SetSpec.parse({**params, "isolate_all": isolate_all(params["isolate_all"])})
    jobs, diff = run_jobs(wanted, params, check_mode, report)
    return {**results.of_set(str(wanted.name), jobs), "diff": diff}


MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(SET)}, run, find_secrets=secrets_in)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
