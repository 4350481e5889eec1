#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: internal_node_patch
short_description: Internal. A host's missing packages, and its part of a patch
description:
  - This action is internal to the collection's roles and playbooks, and carries no promise.
author: The muster.kube maintainers (!UNKNOWN)
"""
