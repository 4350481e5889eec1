---
# Internal: an entry point for the table of phases.
- name: Change the host's kubelet, certificates and static pods
  muster.kube.internal_node_turn:
    step: apply
  become: true
