#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_step
short_description: Internal. Takes a step of the control plane's plan on a host
description:
  - This action is internal to the C(muster.kube.control_plane) role, and carries no promise. Use the role.
author: The muster.kube maintainers (!UNKNOWN)
"""
