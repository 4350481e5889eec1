---
# Internal: an entry point for the table of phases.
- name: Run the checks before the change
  muster.kube.internal_node_turn:
    step: check_before
  become: true
