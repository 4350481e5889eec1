#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: validate
short_description: Check muster_cluster, muster_pools and muster_jobs, with no host or cluster
version_added: 0.3.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - Reports every mistake in the three variables, in the files that they name, and in their machines' role variables.
  - The options are those variables, as the collection's playbooks read them. One that is left out is taken from the
    inventory, as the playbook C(muster.kube.validate) does. It always runs on the controller.
extends_documentation_fragment: [muster.kube.options.variables, muster.kube.attributes]
"""

EXAMPLES = r"""
- name: The inventory's declarations are valid
  muster.kube.validate:

- name: So is this one
  muster.kube.validate:
    muster_jobs:
      - {name: hello, image: busybox, command: echo hello}
"""

RETURN = r""" # """
