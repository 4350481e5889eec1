---
# Internal: an entry point for the table of phases.
- name: See that the static pods are healthy, and that a test pod starts
  muster.kube.internal_node_turn:
    step: verify
  become: true
