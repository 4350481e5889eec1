---
# Internal. The steps are those of plugins/module_utils/_control_plane/planning/steps.py.
- name: Take the plan's steps
  ansible.builtin.include_tasks: steps/{{ __control_plane_step.file }}
  loop: "{{ query('muster.kube.internal_run', 'steps', __control_plane_play | default('control_plane')) }}"
  loop_control:
    loop_var: __control_plane_step
    label: "{{ __control_plane_step.title }}"
