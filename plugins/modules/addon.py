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
extends_documentation_fragment: [muster.kube.kubernetes, muster.kube.attributes]
requirements:
  - helm 3.13 or newer, where the task runs, only for O(chart)
  - kubectl or kustomize, where the task runs, only for a kustomization
options:
  name:
    description:
      - The add-on's name in the cluster, and that of a chart's release.
      - At most 53 lower-case letters, digits and C(-).
    type: str
    required: true
  state:
    description:
      - V(absent) needs only O(name). It deletes the add-on's namespaces and CRDs too.
      - A namespace or a CRD stays while it holds any object that stays.
    type: str
    choices: [present, absent]
    default: present
  delete_data:
    description:
      - Lets pruning and O(state=absent) delete claims, volumes and whatever owns one.
      - A claim that another pod uses, or that is marked to be kept, stays even so.
    type: bool
    default: false
  manifest:
    description:
      - A YAML or JSON file, a folder of such files, a kustomization's folder, or a URL. Give this or O(chart).
      - On the controller, a relative path is looked up beside the inventory, in its parent, then as Ansible would.
        A task that runs on another host reads the path there.
    type: str
  checksum:
    description: The manifest's checksum, as C(sha256:<digits>) or C(sha512:<digits>). A URL needs one.
    type: str
  chart:
    description:
      - A chart's name in O(repo), an C(oci://) reference, or the path of a chart's folder or archive.
      - A path is found like that of O(manifest).
    type: str
  repo:
    description: The URL of the chart's repository. One that is not C(oci://) may hold a user and a password.
    type: str
  version:
    description: The version of a chart in a repository, or a range. Without it, every run takes the newest.
    type: str
  values:
    description: The chart's values. One that is left out goes back to the chart's default.
    type: dict
  namespace:
    description: Where the release goes, and each object that names no namespace. It is created if it is missing.
    type: str
    default: default
  wait:
    description: Whether to wait until the add-on is ready, or with O(state=absent) until it is gone.
    type: bool
    default: true
  wait_timeout:
    description:
      - Seconds, or a form such as V(90s) or V(1h30m).
      - It also bounds the waits that O(wait=false) does not skip, such as for CRDs, a chart's hooks and another run.
    type: str
    default: 5m
  on_failure:
    description:
      - What is done when an update of an add-on that was ready does not become ready.
      - V(rollback) puts back the last one that did, and deletes no data. V(hold) leaves it as it is.
    type: str
    choices: [rollback, hold]
    default: rollback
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
from ..module_utils._addon.spec import DEFAULT_TIMEOUT, KEYS, AddonSpec
from ..module_utils._addon.task import ensure
from ..module_utils._clients.credentials.kubeconfig import CONNECTION_OPTIONS
from ..module_utils._clients.kubernetes import Cluster
from ..module_utils._module import Module, Params, Reporter, Result

ARGUMENT_SPEC = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "delete_data": {"type": "bool", "default": False},
    "manifest": {"type": "str"},
    "checksum": {"type": "str"},
    "chart": {"type": "str"},
    "repo": {"type": "str"},
    "version": {"type": "str"},
    "values": {"type": "dict"},
    "namespace": {"type": "str", "default": "default"},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "str", "default": DEFAULT_TIMEOUT},
    "on_failure": {"type": "str", "choices": ["rollback", "hold"], "default": "rollback"},
}


def run(params: Params, check_mode: bool, report: Reporter) -> Result:
    spec = AddonSpec.parse({key: params[key] for key in KEYS})
    return ensure(Cluster.connect(params), spec, check_mode, report)


MODULE = Module(ARGUMENT_SPEC, run, find_secrets=secrets_in_options)


def main() -> None:
    MODULE.main()


if __name__ == "__main__":
    main()
