"""A cluster as `kubeadm init` and `kubeadm join` make it, with only what a lab machine cannot do without."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.muster.kube.plugins.module_utils._lab import cluster, spec
from ansible_collections.muster.kube.plugins.module_utils._lab.cluster_images import ClusterImages

KUBECTL = "/opt/lab/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf"
_KUBEADM = "kubeadm.k8s.io/v1beta4"


def build(lab, control_planes, workers, release):
    """The first host's own address is the endpoint. Pods are routed by hand."""
    first, declared = control_planes[0], cluster.declaration(lab.spec)["kubeadm_config"]
    images, newest = ClusterImages(lab.spec.cache, release), ClusterImages(lab.spec.cache)
    token, key = f"{os.urandom(3).hex()}.{os.urandom(8).hex()}", os.urandom(32).hex()
    endpoint = f"{lab.address(first)}:6443"

    def install(name):
        own = images.of_the_control_plane if name in control_planes else []
        lab.install_kubeadms_packages(
            name, release, release, [newest.of_every_node, images.of_an_older_kube_proxy, *own]
        )

    def kubeadm(name, command, *documents):
        lab.write(name, "/etc/kubeadm.yaml", "\n---\n".join(map(json.dumps, documents)))
        return lab.sh(name, f"kubeadm {command} --config /etc/kubeadm.yaml")

    with ThreadPoolExecutor() as threads:
        list(threads.map(install, [*control_planes, *workers]))
    lab.route_pods_between(*control_planes, *workers)
    documents = [
        {
            "apiVersion": _KUBEADM,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": lab.address(first)},
            "bootstrapTokens": [{"token": token}],
            "certificateKey": key,
        },
        {
            "apiVersion": _KUBEADM,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": f"v{release}",
            "controlPlaneEndpoint": endpoint,
            "imageRepository": spec.IMAGE_REPOSITORY,
            "networking": {"podSubnet": lab.spec.pod_subnet, "serviceSubnet": lab.spec.service_subnet},
            "etcd": {
                "local": {"imageTag": newest.etcd_tag, "extraArgs": [{"name": "unsafe-no-fsync", "value": "true"}]}
            },
            "dns": declared["ClusterConfiguration"]["dns"],
            "encryptionAlgorithm": "ECDSA-P256",
        },
        {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", **spec.KUBELET_SETTINGS},
        {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            **declared["KubeProxyConfiguration"],
        },
    ]
    # Skipping it also marks it as disabled, so no upgrade applies the privileged kube-proxy.
    kubeadm(first, "init --upload-certs --skip-phases addon/kube-proxy --ignore-preflight-errors all", *documents)
    manifest = kubeadm(first, "init phase addon kube-proxy --print-manifest", *documents)
    manifest, count = re.subn("privileged: true", "capabilities: {add: [NET_ADMIN]}", manifest)
    assert count == 1
    lab.sh(first, f"{KUBECTL} apply --filename -", stdin=manifest)
    corefile = json.dumps({"data": {"Corefile": cluster.COREFILE}})
    lab.sh(first, f"{KUBECTL} patch -n kube-system configmap coredns --patch-file /dev/stdin", stdin=corefile)
    lab.sh(first, f"{KUBECTL} rollout restart -n kube-system deployment coredns")
    discovery = {"bootstrapToken": {"token": token, "apiServerEndpoint": endpoint, "unsafeSkipCAVerification": True}}
    for name in (*control_planes[1:], *workers):
        join = {"apiVersion": _KUBEADM, "kind": "JoinConfiguration", "discovery": discovery}
        if name in control_planes:
            join["controlPlane"] = {"localAPIEndpoint": {"advertiseAddress": lab.address(name)}, "certificateKey": key}
        kubeadm(name, "join --ignore-preflight-errors all", join)
    lab.sh(first, f"{KUBECTL} wait nodes --all --for condition=Ready --timeout 120s")
    lab.sh(first, f"{KUBECTL} rollout status -n kube-system deployment coredns --timeout 120s")
