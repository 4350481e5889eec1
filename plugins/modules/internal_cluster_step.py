#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_cluster_step
short_description: Internal. The controller's part of building a cluster
description:
  - This action is internal to the C(muster.kube.control_plane) role, and carries no promise. Use the role.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  step:
    description: The part of the role to run.
    type: str
    required: true
    choices:
      - declare
      - first_workers
      - former
      - decide
      - plan
      - take
      - passed
      - close
      - show
      - note_failure
      - report
      - early_addons
      - await_nodes
      - addons
  number:
    description: For V(take), the step's place in the plan.
    type: int
  playbook:
    description: For V(declare), the playbook that the user has run.
    type: str
    choices: [cluster, site, reconcile, backup, restore, show, patch, roll]
"""

EXAMPLES = r"""
- name: Show the plan
  muster.kube.internal_cluster_step:
    step: plan
"""

RETURN = r""" # """
