"""The inventory that reaches a lab. What only a lab needs goes to the roles as ordinary variables."""

from __future__ import annotations

import shlex
from typing import Any

from . import cluster, packages
from .cluster_images import ClusterImages
from .spec import CONTAINERD_SERVICE, CRI_SETTINGS, KUBELET_SETTINGS, Lab, LabMachine

#: The roles' variables without which a node in a container would endanger its host, or could not run.
IN_CONTAINERS = {
    "kubelet_config": {name: value for name, value in KUBELET_SETTINGS.items() if name != "resolvConf"},
    "containerd_config": {"plugins": {"io.containerd.grpc.v1.cri": CRI_SETTINGS}},
    "containerd_service_overrides": CONTAINERD_SERVICE,
}


def ssh_options(lab: Lab) -> list[str]:
    return ["-o", f'UserKnownHostsFile="{lab.ssh / "known_hosts"}"', "-o", "IdentitiesOnly=yes", "-F", "/dev/null"]


def variables_of(machine: LabMachine) -> dict[str, str]:
    return {"ansible_host": machine.address, "kubelet_node_ip": machine.address}


def build(lab: Lab) -> dict[str, Any]:
    connection = {
        "ansible_user": "root",
        "ansible_ssh_private_key_file": str(lab.ssh / "id"),
        "ansible_ssh_common_args": shlex.join(ssh_options(lab)),
        "ansible_pipelining": True,
        "ansible_python_interpreter": "/usr/bin/python3",
    }
    groups = {
        "control_plane": (lab.control_planes, packages.server(lab.cache, "{version}")),
        "workers": (lab.workers, packages.node(lab.cache, "{version}")),
    }
    shared: dict[str, Any] = {"muster_kubeconfig": str(lab.kubeconfig), "lab_description": str(lab.description)}
    shared["lab_cluster"] = cluster.IN_CONTAINERS if lab.internet else cluster.declaration(lab)

    def group(machines: list[LabMachine], kubelets: packages.Bundle) -> dict[str, Any]:
        hosts = {each.name: variables_of(each) for each in machines}
        roles = IN_CONTAINERS if lab.internet else {**IN_CONTAINERS, **_with_no_downloads(lab, kubelets)}
        return {"vars": {**connection, **roles}, "hosts": hosts}

    return {"all": {"vars": shared, "children": {name: group(*each) for name, each in groups.items()}}}


def _with_no_downloads(lab: Lab, kubelets: packages.Bundle) -> dict[str, Any]:
    return {
        "kubelet_binary": str(kubelets.bin / "kubelet"),
        "kubelet_cni_packages": [str(lab.files / "cni")],
        # With kube-proxy and CoreDNS, which a host must have whatever its own kubelet_seed_images are.
        "kubelet_sandbox_image": str(ClusterImages(lab.cache).of_every_node),
        "kubelet_seed_images": [str(lab.files / "busybox.tar")],
        "kubelet_config": KUBELET_SETTINGS,
        # The machine image holds it.
        "containerd_package": "containerd",
    }


def is_known(lab: Lab) -> bool:
    """False only in check mode, before the images that it names are built."""
    return lab.internet or ClusterImages(lab.cache).present


def flatten(inventory: dict[str, Any]) -> list[dict[str, Any]]:
    """The same hosts as arguments for add_host."""
    return [
        {"name": name, "groups": group_name, **inventory["all"]["vars"], **group["vars"], **variables}
        for group_name, group in inventory["all"]["children"].items()
        for name, variables in group["hosts"].items()
    ]
