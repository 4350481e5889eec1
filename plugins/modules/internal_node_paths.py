#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_paths
short_description: Internal. Tries the network between the hosts of a new cluster
description:
  - This module is internal to the collection's playbooks, and carries no promise.
  - It changes nothing that lasts, so it also runs in check mode.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  request:
    description: The other hosts and the port, as JSON.
    type: str
    required: true
"""

import json

from ..module_utils._agent.checks import paths
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    request = paths.PathRequest(**json.loads(params["request"]))
    if request.begins:
        paths.begin(request)
    return {"reply": json.dumps({} if request.begins else paths.finish(request))}


MODULE = Module({"request": {"type": "str", "required": True}}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
