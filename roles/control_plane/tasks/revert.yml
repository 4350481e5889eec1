---
# Internal: an entry point for the table of phases.
- name: Put the last good copy back
  muster.kube.internal_node_turn:
    step: revert
  become: true
