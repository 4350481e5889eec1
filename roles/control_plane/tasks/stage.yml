---
# Internal: an entry point for the table of phases.
- name: Copy the new binaries and images to the host
  muster.kube.internal_node_turn:
    step: stage
  become: true
