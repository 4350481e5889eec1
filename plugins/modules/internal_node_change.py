#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_change
short_description: Internal. Changes a node, wholly or not at all
description:
  - This module is internal to the C(muster.kube.kubelet) and C(muster.kube.containerd) roles, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  request:
    description: The files, images and restarts, as JSON.
    type: str
    required: true
"""

import json

from ..module_utils._agent.apply import carry_out
from ..module_utils._agent.model import HostChange
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    notices: list[str] = []
    if not check_mode:
        carry_out(HostChange(**json.loads(params["request"])), notices.append)
    return {"changed": True, "notices": notices}


MODULE = Module({"request": {"type": "str", "required": True, "no_log": True}}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
