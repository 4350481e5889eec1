#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_control_plane
short_description: Internal. One request to a control-plane host
description:
  - This module is internal to the C(muster.kube.control_plane) role, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  request:
    description: The request and its context, as JSON.
    type: str
    required: true
"""

import json

from ..module_utils._agent.control_plane.requests import Message
from ..module_utils._module import Module, Params, Reporter, Result


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    message = Message.parse(json.loads(params["request"]))
    return {"reply": json.dumps({} if check_mode and not message.request.is_read_only else message.carry_out())}


MODULE = Module({"request": {"type": "str", "required": True, "no_log": True}}, run)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
