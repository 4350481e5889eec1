---
- name: Run a role's entry point on each host that needs it
  block:
    - name: "{{ __muster_task.title }}"
      ansible.builtin.include_role:
        name: "{{ __muster_operation.role }}"
        tasks_from: "{{ __muster_operation.entry_point }}"
        rolespec_validate: false  # the survey has checked the variables, before any drain
      # Ansible gives all hosts of an include the first one's tasks_from, unless a loop variable tells them apart.
      loop: "{{ query('muster.kube.internal_run', 'operation', __muster_task.name) }}"
      loop_control:
        loop_var: __muster_operation
        label: "{{ __muster_operation.entry_point }}"
      vars:
        __kubelet_pool: "{{ lookup('muster.kube.internal_run', 'role_settings') }}"
  rescue:
    - name: Note why the host failed
      muster.kube.internal_pool_wave:
        step: note_failure
        task: "{{ __muster_task.name }}"
      any_errors_fatal: true  # or a failure that went unnoted would count as a success
