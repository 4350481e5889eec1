---
- name: Renew the lock for the hook
  muster.kube.internal_pool_wave:
    step: begin_hook
    task: "{{ __muster_task.name }}"

- name: Forget the host's earlier failures
  ansible.builtin.set_fact:
    ansible_failed_result: {}  # noqa: var-naming[read-only]

- name: Include the hook's tasks
  ansible.builtin.include_tasks:
    file: "{{ __muster_hook.file }}"
    apply:
      any_errors_fatal: true
      timeout: "{{ __muster_hook.timeout }}"
      delegate_to: "{{ 'localhost' if __muster_hook.is_local else omit }}"
  loop: "{{ query('muster.kube.internal_run', 'hook', __muster_task.name) }}"
  loop_control:
    loop_var: __muster_hook
    label: "{{ __muster_task.name }}"

- name: Run the handlers that the hook has notified
  ansible.builtin.meta: flush_handlers

- name: Note that the hook has passed
  muster.kube.internal_pool_wave:
    step: end_hook
    task: "{{ __muster_task.name }}"
