---
- name: Decide which nodes to roll back, and which to keep cordoned
  muster.kube.internal_pool_wave:
    step: recover
  run_once: true

- name: Roll back, and put the nodes back in service
  ansible.builtin.include_tasks: "{{ __muster_task.file }}"
  loop: "{{ query('muster.kube.internal_run', 'tasks') }}"
  loop_control:
    loop_var: __muster_task
    label: "{{ __muster_task.name }}"

- name: Let go of the lock, if the roll stops here
  muster.kube.internal_pool_wave:
    step: close
  run_once: true

- name: Stop the roll at the nodes that failed
  muster.kube.internal_pool_wave:
    step: report
  any_errors_fatal: true
