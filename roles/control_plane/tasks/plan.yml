---
# Internal.
- name: Decide what to do next
  muster.kube.internal_cluster_step:
    step: decide
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Check each host, and work out what must change
  muster.kube.internal_node_control_plane:
    step: check
  become: true
  any_errors_fatal: true

- name: Plan the control plane
  muster.kube.internal_cluster_step:
    step: plan
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
