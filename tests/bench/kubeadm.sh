#!/bin/bash
# The peer of muster.kube.cluster: the same cluster, by ssh and kubeadm alone. building.py stages its files.
set -euo pipefail
cd "$1"
shift
hosts=("$@")
on() { ssh -F ssh_config "$@"; }

prepare() {
  tar --create --dereference --directory "$1" . | on "$1" 'tar --extract --keep-directory-symlink --directory / --no-same-owner &&
    systemctl daemon-reload && systemctl enable kubelet haproxy && systemctl restart containerd haproxy &&
    ip -batch /etc/routes && for image in /var/tmp/images/*; do ctr -n k8s.io images import $image; done'
}
for host in "${hosts[@]}"; do prepare "$host" & done
for _ in "${hosts[@]}"; do wait -n; done

kubeadm() { on "$1" kubeadm "${@:2}" --config /etc/kubeadm.yaml; }
kubectl() { on "${hosts[0]}" /opt/lab/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
kubeadm "${hosts[0]}" init --upload-certs --skip-phases addon --ignore-preflight-errors all
for host in "${hosts[@]:1}"; do kubeadm "$host" join --ignore-preflight-errors all; done

kubeadm "${hosts[0]}" init phase addon kube-proxy --print-manifest |
  sed 's/privileged: true/capabilities: {add: [NET_ADMIN]}/' | kubectl apply --filename -
kubeadm "${hosts[0]}" init phase addon coredns --print-manifest |
  sed -E '/^ *(forward|cache) .*\{/,/\}/d; /^ *loop$/d' | kubectl apply --filename -
kubectl certificate approve $(kubectl get csr --output name)
kubectl wait nodes --all --for condition=Ready
for host in "${hosts[@]}"; do
  on "$host" 'until /var/tmp/busybox timeout 1 /var/tmp/busybox nslookup -type=a kubernetes.default.svc.cluster.local 10.213.255.10; do sleep 0.2; done' &
done
for _ in "${hosts[@]}"; do wait -n; done
