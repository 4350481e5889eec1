#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_kubelet
short_description: Internal. One step of the kubelet role
description:
  - This action is internal to the C(muster.kube.kubelet) role, whose variables it reads, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
"""
