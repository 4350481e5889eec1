#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_lab
short_description: Internal. One step of the lab role
description:
  - This module is internal to the C(muster.kube.lab) role, and carries no promise. Use the role.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  lab:
    description: The role's variables.
    type: dict
    required: true
  step:
    description: The part of the lab to work on.
    type: str
    required: true
    choices: [host, binaries, image, cluster_images, upstream, machines, files, advice, down, create, destroy, list]
  muster_step:
    description: For the last three steps, which are a pool's hooks, what the hook is told.
    type: dict
"""

from ..module_utils._lab import inventory, machines, on_demand
from ..module_utils._lab.spec import Lab
from ..module_utils._lab.steps import STEPS
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    if params["step"] in on_demand.HOOKS:
        return on_demand.run_hook(Lab.parse(params["lab"]), params["step"], params["muster_step"])
    lab = machines.as_found(Lab.parse(params["lab"]))
    work = STEPS[params["step"]](lab)
    if work.changes and not check_mode:
        for change in work.changes:
            report.progress(f"  {change}")
        work.do()
    for line in work.advice:
        report.progress(line)
    result = {"changed": bool(work.changes), "changes": work.changes, "diff": {"prepared": "\n".join(work.changes)}}
    if params["step"] == "files":
        hosts = inventory.flatten(inventory.build(lab)) if inventory.is_known(lab) else []
        result.update(hosts=hosts, directory=str(lab.directory))
    return result


MODULE = Module(
    {
        "lab": {"type": "dict", "required": True},
        "step": {"type": "str", "required": True, "choices": [*STEPS, *on_demand.HOOKS]},
        "muster_step": {"type": "dict"},
    },
    run,
)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
