---
- name: Take the wave's nodes through the phases
  ansible.builtin.include_tasks: "{{ __muster_task.file }}"
  loop: "{{ query('muster.kube.internal_run', 'tasks') }}"
  loop_control:
    loop_var: __muster_task
    label: "{{ __muster_task.name }}"
