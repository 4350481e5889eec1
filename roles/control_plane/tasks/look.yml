---
# Internal. A host with nothing to change costs only this one module run.
- name: Find out what each candidate holds
  muster.kube.internal_node_control_plane:
    step: look
  become: true
  any_errors_fatal: true
