# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Ansible's base classes for inventory plugins carry no types.
# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

DOCUMENTATION = r"""
name: nodes
short_description: A cluster's nodes, grouped by pool, zone and tag
version_added: 0.1.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - Lists every node, in the groups C(pool_<name>), C(zone_<zone>) and C(tag_<tag>). Characters that a group's name
    cannot hold become C(_). A member of a pool of own machines has the name that the pool knows its machine by.
  - Each host gets C(muster_pool), C(muster_tags), and C(muster_node), a map of C(name), C(ready), C(cordoned),
    C(version), C(labels), C(taints) and C(addresses) by type.
  - It also gets C(ansible_host) (its internal address), C(muster_node_type), C(muster_zone) and C(muster_region),
    unless an earlier source has given them.
  - A machine that a pool has created is also in the group C(muster_pool_<name>). It has the address, user and port that
    the pool's hooks gave, and ssh is held to its host key.
  - The source is a YAML file whose name ends in C(.yml) or C(.yaml).
requirements:
  - kubernetes (the Python package)
extends_documentation_fragment:
  - ansible.builtin.constructed
options:
  plugin:
    description: Marks the file as a source for this plugin.
    type: str
    required: true
    choices: [muster.kube.nodes]
  kubeconfig:
    description:
      - The kubeconfig. A relative path is looked up beside the source, then in its parent.
      - Defaults to E(KUBECONFIG), C(~/.kube/config) and the pod's service account.
    type: str
    env: [{name: K8S_AUTH_KUBECONFIG}]
  context:
    description: The kubeconfig's context. Defaults to the current one.
    type: str
    env: [{name: K8S_AUTH_CONTEXT}]
"""

EXAMPLES = r"""
plugin: muster.kube.nodes
kubeconfig: ~/.kube/production
compose:
  ansible_host: muster_node.addresses.ExternalIP | default(ansible_host)
keyed_groups:
  - {key: muster_node.version, prefix: kubelet}
groups:
  ailing: not muster_node.ready
"""

import re
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable

from ..module_utils._clients.credentials.kubeconfig import NoCredentials
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._cluster.info import inventory_hosts
from ..module_utils._errors import MusterError
from ..plugin_utils._action import plain
from ..plugin_utils._machines import configured_ssh_args
from ..plugin_utils._paths import with_located_credentials


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "muster.kube.nodes"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".yml", ".yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        given = {name: plain(self.get_option(name)) for name in ("kubeconfig", "context")}
        try:
            hosts = inventory_hosts(
                Cluster.connect(with_located_credentials(given, {"ansible_inventory_sources": [path]})),
                configured_ssh_args(),
            )
        except NoCredentials:
            # group_vars are read after the inventory's sources, so muster_kubeconfig is not known yet.
            raise AnsibleParserError(f"kubeconfig: no cluster is named. Add kubeconfig: PATH to {path}.") from None
        except MusterError as error:
            raise AnsibleParserError(str(error)) from None
        strict = self.get_option("strict")
        for name, found in hosts.items():
            inventory.add_host(name)
            host = inventory.get_host(name)
            unset = {variable: value for variable, value in found.defaults.items() if variable not in host.vars}
            for variable, value in {**unset, **found.variables}.items():
                inventory.set_variable(name, variable, value)
            for group in found.groups:
                inventory.add_child(inventory.add_group(re.sub(r"\W", "_", group, flags=re.ASCII)), name)
            self._set_composite_vars(self.get_option("compose"), host.get_vars(), name, strict=strict)
            self._add_host_to_composed_groups(self.get_option("groups"), {}, name, strict=strict)
            self._add_host_to_keyed_groups(self.get_option("keyed_groups"), {}, name, strict=strict)
