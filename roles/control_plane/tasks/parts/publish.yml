---
- name: Store kubeadm's configuration in the cluster, and fetch the kubeconfig
  muster.kube.internal_node_control_plane:
    step: publish
  become: true

- name: Apply kube-proxy and CoreDNS, label the Nodes, and approve their serving certificates
  muster.kube.internal_cluster_step:
    step: publish
  run_once: true  # noqa: run-once[task]
