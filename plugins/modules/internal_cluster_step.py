#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_cluster_step
short_description: Internal. The controller's part of building a cluster
description:
  - This action is internal to the C(muster.kube.control_plane) role, and carries no promise. Use the role.
author: The muster.kube maintainers (!UNKNOWN)
"""
