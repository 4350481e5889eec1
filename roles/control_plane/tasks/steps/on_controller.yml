---
- name: "{{ __control_plane_step.title }}"
  muster.kube.internal_cluster_step:
    step: take
    number: "{{ __control_plane_step.number }}"
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
