#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_machines
short_description: Internal. Takes what a pool's list and create hooks have found
description:
  - This action is internal to the collection's playbooks, and carries no promise. Use the playbooks.
author: The muster.kube maintainers (!UNKNOWN)
"""
