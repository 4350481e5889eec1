---
- name: Stop the control plane, and keep etcd's data aside
  muster.kube.internal_node_recovery:
    step: stop
  become: true
