#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_recovery
short_description: Internal. A host's part of a backup, a restore or a cluster's removal
description:
  - This action is internal to the C(muster.kube.control_plane) role, and carries no promise. Use the role.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  step:
    description: The part of the role to run.
    type: str
    required: true
    choices: [back_up, repoint, stop, restore, restart, restored, blank_workers, blank_members]
"""

EXAMPLES = r"""
- name: Take a backup from the chosen host
  muster.kube.internal_node_recovery:
    step: back_up
"""

RETURN = r""" # """
