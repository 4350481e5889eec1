---
# Internal. It changes nothing that lasts.
- name: Choose the paths to try
  muster.kube.internal_cluster_step:
    step: plan_paths
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Send packets to the other hosts, and listen for theirs
  muster.kube.internal_node_control_plane:
    step: begin_paths
  become: true

- name: Ask each host what it has heard
  muster.kube.internal_node_control_plane:
    step: finish_paths
  become: true

- name: See that every path works
  muster.kube.internal_cluster_step:
    step: judge_paths
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
