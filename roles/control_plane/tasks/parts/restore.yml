---
- name: Start etcd from the backup
  muster.kube.internal_node_recovery:
    step: restore
  become: true
