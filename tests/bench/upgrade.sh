#!/bin/bash
# The peer of an upgrade by muster.kube.cluster: kubeadm's manual, by ssh. It has no preflight and takes no backup.
set -euo pipefail
config=$1 release=$2 binaries=$3 images=$4
shift 4
hosts=("$@")
on() { ssh -F "$config" "$@"; }
# A new kubelet restarts its host's API server a few seconds after it has started.
kubectl() {
  for _ in {1..120}; do
    on "${hosts[0]}" /opt/lab/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf "$@" && return
    sleep 1
  done
  return 1
}

prepare() {
  tar --create --dereference -C "$binaries" kubeadm kubelet -C "$images" kube-{apiserver,controller-manager,scheduler}.tar |
    on "$1" 'tar --extract -C /var/tmp && mv /var/tmp/kubeadm /usr/bin &&
      for image in /var/tmp/kube-*.tar; do ctr -n k8s.io images import $image; done'
}
for host in "${hosts[@]}"; do prepare "$host" & done
for _ in "${hosts[@]}"; do wait -n; done

on "${hosts[0]}" kubeadm upgrade apply "v$release" --yes --skip-phases preflight,addon/kube-proxy
for host in "${hosts[@]:1}"; do on "$host" kubeadm upgrade node --skip-phases preflight,addon/kube-proxy; done
for host in "${hosts[@]}"; do
  node=$(on "$host" hostname)
  kubectl drain "$node" --ignore-daemonsets
  on "$host" 'mv /var/tmp/kubelet /usr/bin && systemctl restart kubelet'
  kubectl wait "node/$node" --for "'jsonpath={.status.nodeInfo.kubeletVersion}=v$release'" --timeout 2m
  kubectl wait "node/$node" --for condition=Ready --timeout 2m
  kubectl uncordon "$node"
done
kubectl set image -n kube-system daemonset/kube-proxy "kube-proxy=localhost/muster/kube-proxy:v$release"
kubectl rollout status -n kube-system daemonset/kube-proxy
