#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_containerd
short_description: Internal. One step of the containerd role
description:
  - This action is internal to the C(muster.kube.containerd) role, whose variables it reads, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
"""
