---
# Internal: an entry point for the table of phases.
- name: Verify the change
  muster.kube.internal_node_turn:
    step: verify
  become: true
