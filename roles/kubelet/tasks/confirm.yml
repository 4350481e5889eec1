---
# Internal: a pool runs this once the node has passed every check.
- name: Drop the host's last good files
  muster.kube.internal_node_kubelet:
    step: confirm
  become: true
