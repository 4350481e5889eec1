#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_packages
short_description: Internal. A host's package updates, and its need of a reboot
description:
  - This module is internal to the playbook C(muster.kube.patch), and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  request:
    description: The step and what it needs, as JSON.
    type: str
    required: true
"""

import json
from dataclasses import replace

from ..module_utils._agent.patches.packages import PackageRequest
from ..module_utils._agent.patches.patching import carry_out
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    request = replace(PackageRequest(**json.loads(params["request"])), check_mode=check_mode)
    return {"reply": json.dumps({} if check_mode and request.step != "survey" else carry_out(request))}


MODULE = Module({"request": {"type": "str", "required": True}}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
