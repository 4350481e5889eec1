---
# Internal: an entry point for the table of phases.
- name: Restart the container runtime and the kubelet
  muster.kube.internal_node_turn:
    step: restart
  become: true
