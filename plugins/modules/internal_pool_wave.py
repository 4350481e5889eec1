#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_pool_wave
short_description: Internal. The controller's part of a wave
description:
  - This action is internal to the collection's playbooks, and carries no promise. Use the playbooks.
  - It always runs on the controller.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [start, run, begin_hook, end_hook, end_round, note_failure, recover, close, report]
  task:
    description: The task of the table of phases that the step is for.
    type: str
  round:
    description: For V(start), which of the playbook's plays of waves this is.
    type: str
"""

EXAMPLES = r"""
- name: Drain this wave's nodes
  muster.kube.internal_pool_wave:
    step: run
    task: drain
"""

RETURN = r""" # """
