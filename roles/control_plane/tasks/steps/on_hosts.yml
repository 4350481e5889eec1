---
- name: "{{ __control_plane_step.title }}"
  muster.kube.internal_node_step:
    step: take
    number: "{{ __control_plane_step.number }}"
  become: true
  any_errors_fatal: true
