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
"""
