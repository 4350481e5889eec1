#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_facts
short_description: Internal. Looks at a node
description:
  - This module is internal to the C(muster.kube.kubelet) and C(muster.kube.containerd) roles, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  request:
    description: What to look for, as JSON.
    type: str
    required: true
"""

import json
from dataclasses import asdict

from ..module_utils._agent.inspection.facts import gather
from ..module_utils._agent.model import FactsRequest
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    return {"facts": json.dumps(asdict(gather(FactsRequest(**json.loads(params["request"])))))}


MODULE = Module({"request": {"type": "str", "required": True, "no_log": True}}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
