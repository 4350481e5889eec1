#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: addon
short_description: Keep a manifest or a helm chart installed in a cluster
description:
  - Sends a manifest by server-side apply, CRDs first, or installs a chart with helm. Then waits until it is ready.
  - Prunes what has left the manifest or the chart, but never a namespace or a CRD, nor data without O(delete_data).
  - Deletes only what the add-on created. The ConfigMap C(muster-system/addon-<name>) lists its objects.
  - Masks the data of Secrets, and the chart values that are named like a credential or end up in a Secret.
author: The muster.kube maintainers (!UNKNOWN)
extends_documentation_fragment: [muster.kube.options.addon, muster.kube.kubernetes, muster.kube.attributes]
requirements:
  - helm 3.13 or newer, where the task runs, only for O(chart)
  - kubectl or kustomize, where the task runs, only for a kustomization
"""

EXAMPLES = r"""
- name: The storage classes and their provisioner are installed
  muster.kube.addon:
    name: storage
    manifest: files/storage.yml

- name: The metrics server is installed
  muster.kube.addon:
    name: metrics
    chart: metrics-server
    repo: https://charts.example.com
    version: "3.13.0"
    namespace: kube-system
    values: {replicas: 2}

- name: The old dashboard is gone
  muster.kube.addon:
    name: dashboard
    state: absent
"""

RETURN = r"""
objects:
  description: The add-on's objects, and what was done to each, or in check mode would be.
  returned: success, and when a wait fails
  type: list
  elements: dict
  contains:
    kind:
      description: Its kind.
      type: str
    namespace:
      description: Its namespace, or none.
      type: str
    name:
      description: Its name.
      type: str
    action:
      description: V(kept) is for one that is no longer wanted and was not deleted.
      type: str
      choices: [created, updated, unchanged, deleted, kept]
not_ready:
  description: What was waited for in vain, each with its C(kind), C(namespace), C(name) and a C(reason) in words.
  returned: when a wait fails
  type: list
  elements: dict
"""

from ..module_utils._addon.sensitive import secrets_in_options
from ..module_utils._addon.spec import AddonSpec
from ..module_utils._addon.table import ADDON
from ..module_utils._addon.task import ensure
from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._module import Module, Params, Reporter, Result
from ..module_utils._reference import argument_spec


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    spec = AddonSpec.of(ADDON.read(params))
    return ensure(Cluster.connect(params), spec, check_mode, report)


MODULE = Module({**CONNECTION_OPTIONS, **argument_spec(ADDON)}, run, find_secrets=secrets_in_options)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
