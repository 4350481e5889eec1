---
# Internal: an entry point for the table of phases.
- name: Drop the last good copy
  muster.kube.internal_node_turn:
    step: confirm
  become: true
