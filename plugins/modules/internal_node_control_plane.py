#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_control_plane
short_description: Internal. Looks at a control-plane host
description:
  - This action is internal to the C(muster.kube.control_plane) role, and carries no promise. Use the role.
author: The muster.kube maintainers (!UNKNOWN)
"""
