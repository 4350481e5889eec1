---
# Internal.
- name: Choose the control plane's hosts
  muster.kube.internal_cluster_step:
    step: choose
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Check each host, and work out what must change
  muster.kube.internal_node_control_plane:
    step: check
  become: true
  register: __control_plane_host
  any_errors_fatal: true

- name: Plan the control plane
  muster.kube.internal_cluster_step:
    step: plan
  run_once: true  # noqa: run-once[task]
  register: __control_plane_plan
  any_errors_fatal: true
