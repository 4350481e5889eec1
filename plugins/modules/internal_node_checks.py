#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_checks
short_description: Internal. Checks a node from where a pod stands
description:
  - This module is internal to the collection's playbooks, and carries no promise. Use C(muster.kube.verify).
  - It removes its test pods again, so it also runs in check mode.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  request:
    description: The checks to run, and what a pod is to reach, as JSON.
    type: str
    required: true
"""

import json
from dataclasses import asdict

from ..module_utils._agent.checks import suite
from ..module_utils._agent.model import CheckRequest
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    return {"reply": json.dumps(asdict(suite.run(CheckRequest(**json.loads(params["request"])))))}


MODULE = Module({"request": {"type": "str", "required": True}}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
