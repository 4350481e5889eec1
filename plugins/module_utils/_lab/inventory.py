"""The inventory that reaches a lab. What only a lab needs goes to the roles as ordinary variables."""

from __future__ import annotations

import shlex
from typing import Any

from . import cluster, packages
from .cluster_images import ClusterImages
from .spec import CONTAINERD_SERVICE, CRI_SETTINGS, KUBELET_SETTINGS, Lab, LabMachine


def ssh_options(lab: Lab) -> list[str]:
    return ["-o", f'UserKnownHostsFile="{lab.ssh / "known_hosts"}"', "-o", "IdentitiesOnly=yes", "-F", "/dev/null"]


def build(lab: Lab) -> dict[str, Any]:
    connection = {
        "ansible_user": "root",
        "ansible_ssh_private_key_file": str(lab.ssh / "id"),
        "ansible_ssh_common_args": shlex.join(ssh_options(lab)),
        "ansible_pipelining": True,
        "ansible_python_interpreter": "/usr/bin/python3",
    }
    roles = {
        "kubelet_cni_packages": [str(lab.files / "cni")],
        # With kube-proxy and CoreDNS, which a host must have whatever its own kubelet_seed_images are.
        "kubelet_sandbox_image": str(ClusterImages(lab.cache).of_every_node),
        "kubelet_seed_images": [str(lab.files / "busybox.tar")],
        "kubelet_config": KUBELET_SETTINGS,
        # The machine image holds it, and the lab cannot download a release.
        "containerd_package": "containerd",
        "containerd_config": {"plugins": {"io.containerd.grpc.v1.cri": CRI_SETTINGS}},
        "containerd_service_overrides": CONTAINERD_SERVICE,
    }

    def group(machines: list[LabMachine], kubelets: packages.Bundle) -> dict[str, Any]:
        hosts = {each.name: {"ansible_host": each.address, "kubelet_node_ip": each.address} for each in machines}
        return {"vars": {**connection, "kubelet_binary": str(kubelets.bin / "kubelet"), **roles}, "hosts": hosts}

    groups = {
        "control_plane": group(lab.control_planes, packages.server(lab.cache, "{version}")),
        "workers": group(lab.workers, packages.node(lab.cache, "{version}")),
    }
    shared = {"muster_kubeconfig": str(lab.kubeconfig), "lab_cluster": cluster.declaration(lab)}
    return {"all": {"vars": shared, "children": groups}}


def flatten(inventory: dict[str, Any]) -> list[dict[str, Any]]:
    """The same hosts as arguments for add_host."""
    return [
        {"name": name, "groups": group_name, **inventory["all"]["vars"], **group["vars"], **variables}
        for group_name, group in inventory["all"]["children"].items()
        for name, variables in group["hosts"].items()
    ]
