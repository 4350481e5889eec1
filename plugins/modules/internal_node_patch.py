#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_patch
short_description: Internal. A host's missing packages, and its part of a patch
description:
  - This action is internal to the collection's roles and playbooks, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.attributes]
options:
  step:
    description: C(install) for missing packages, or the part of the patch to run.
    type: str
    required: true
    choices: [install, download, before_install, after_install, before_reboot, after_reboot, started]
  packages:
    description: The packages to install.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Download the host's updates
  muster.kube.internal_node_patch:
    step: download
"""

RETURN = r""" # """
