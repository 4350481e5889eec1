---
# Internal: an entry point for the table of phases.
- name: Take the host out of etcd, and make it blank
  muster.kube.internal_node_turn:
    step: remove
  become: true
