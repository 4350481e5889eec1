#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_verify_step
short_description: Internal. The controller's part of the playbook verify
description:
  - This action is internal to C(muster.kube.verify), and carries no promise. Use the playbook.
author: The muster.kube maintainers (!UNKNOWN)
"""
