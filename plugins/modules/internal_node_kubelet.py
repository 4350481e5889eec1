#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_kubelet
short_description: Internal. One step of the kubelet role
description:
  - This action is internal to the C(muster.kube.kubelet) role, whose variables it reads, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  step:
    description: The step. Those that change something carry out the plan that V(preflight) made.
    type: str
    required: true
    choices: [collect, foresee, survey, preflight, host, node, restart]
"""

EXAMPLES = r"""
- name: The host is fit for a kubelet
  muster.kube.internal_node_kubelet:
    step: preflight
"""

RETURN = r"""
reasons:
  description: Why the host or its Node changes.
  returned: unless the step fails or only restarts
  type: list
  elements: str
"""
