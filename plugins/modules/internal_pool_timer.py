#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_pool_timer
short_description: Internal. Checks the reconciler role's variables and host
description:
  - This action is internal to the C(muster.kube.reconciler) role, and carries no promise. Use the role.
  - It reads the role's variables itself, and always runs on the controller.
author: The muster.kube maintainers (!UNKNOWN)
"""
