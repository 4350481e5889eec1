---
# Internal.
- name: Check that each new node reaches the DNS Service
  muster.kube.internal_node_control_plane:
    step: resolve
  any_errors_fatal: true

- name: Apply the add-ons, each ready before the next
  muster.kube.internal_cluster_step:
    step: addons
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
