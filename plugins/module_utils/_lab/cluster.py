"""The muster_cluster that fits a lab."""

from __future__ import annotations

from typing import Any

from .._values import merged
from . import packages
from .cluster_images import ClusterImages
from .spec import IMAGE_REPOSITORY, KUBELET_SETTINGS, RELEASES, Lab

# The lab has no upstream server to forward to, and its CoreDNS does not know all of kubeadm's settings.
COREFILE = """.:53 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa
    cache 5
    reload
}
"""
#: A privileged pod would get the host's /proc/sys and /sys, writable.
_UNPRIVILEGED = {"name": "kube-proxy", "securityContext": {"privileged": False, "capabilities": {"add": ["NET_ADMIN"]}}}
_KUBE_PROXY = {
    "oomScoreAdj": 0,
    # They need a sysctl, which only a privileged pod can write.
    "iptables": {"localhostNodePorts": False},
    # Zeros leave the kernel's settings alone.
    "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
}
#: Without these, a cluster in containers would endanger its host. Nor can it load the modules that enforce policies.
IN_CONTAINERS = {
    "network": {"kube_proxy": {"spec": {"template": {"spec": {"containers": [_UNPRIVILEGED]}}}}, "policy": False},
    "kubeadm_config": {"KubeProxyConfiguration": _KUBE_PROXY},
}


def declaration(lab: Lab) -> dict[str, Any]:
    images, size = ClusterImages(lab.cache), lab.control_plane_size
    # With nobody to elect, a busy machine would only make them lose their lease and exit.
    alone = {"leader-elect": "false"} if size == 1 else {}
    # Half the default, so that a test of a dead node waits less. Kubelets report every 10 s.
    watchful = {"node-monitor-grace-period": "25s", "node-monitor-period": "2s"}
    kubeadm = {
        "encryptionAlgorithm": "ECDSA-P256",
        # So that logs also work on a worker that a test has given a self-signed certificate.
        "apiServer": {"extraArgs": {"kubelet-certificate-authority": None}},
        "controllerManager": {"extraArgs": {**alone, **watchful}},
        "scheduler": {"extraArgs": alone},
        "etcd": {"local": {"imageTag": images.etcd_tag, "extraArgs": {"unsafe-no-fsync": "true"}}},
        "dns": {"imageTag": f"v{packages.COREDNS}"},
    }
    offline = {
        "name": lab.name,
        "version": RELEASES[-1],
        "control_plane": {
            "machines": "control_plane",
            "size": size,
            "schedulable": False,
            "seed_images": [str(file) for file in ClusterImages(lab.cache, "{version}").of_the_control_plane],
        },
        "network": {
            **({} if lab.is_a_cloud else {"node_subnet": lab.node_subnet}),
            "pod_subnet": lab.pod_subnet,
            "service_subnet": lab.service_subnet,
        },
        "dns": {"corefile": COREFILE},
        "image_repository": IMAGE_REPOSITORY,
        "kubeadm_binary": str(packages.server(lab.cache, "{version}").bin / "kubeadm"),
        "kubeadm_config": {
            "ClusterConfiguration": kubeadm,
            "KubeletConfiguration": KUBELET_SETTINGS,
            "KubeProxyConfiguration": {"mode": "nftables"},
        },
    }
    return merged(IN_CONTAINERS, offline)
