---
# Internal: a pool runs this when the node has failed a check.
- name: Put the last good files back, and restart what reads them
  muster.kube.internal_node_kubelet:
    step: revert
  become: true
