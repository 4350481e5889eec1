---
# Internal: an entry point for the table of phases.
- name: Drop the host's last good files and manifests
  muster.kube.internal_node_turn:
    step: confirm
  become: true
