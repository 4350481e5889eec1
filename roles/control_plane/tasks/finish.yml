---
# Internal.
- name: Check each new node from a test pod
  muster.kube.internal_node_control_plane:
    step: prove
  become: true
  any_errors_fatal: true

- name: Apply the add-ons, each ready before the next
  muster.kube.internal_cluster_step:
    step: addons
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
