---
# Internal: an entry point for the table of phases.
- name: Apply the change
  muster.kube.internal_node_turn:
    step: apply
  become: true
