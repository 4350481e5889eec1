---
- name: Run a pool's list hook
  block:
    - name: Include the hook's tasks
      ansible.builtin.include_tasks:
        file: "{{ __muster_hook.file }}"
        apply:
          check_mode: false
          timeout: "{{ __muster_hook.timeout }}"
          delegate_to: localhost
      loop: "{{ query('muster.kube.internal_run', 'list_hook') }}"
      loop_control:
        loop_var: __muster_hook
        label: list
      vars:
        muster_step: "{{ __muster_hook.muster_step }}"

    - name: Take the machines that the hook has listed
      muster.kube.internal_machines:
        step: listed
  rescue:
    - name: Note why the hook failed
      muster.kube.internal_machines:
        step: not_listed

- name: Add them
  ansible.builtin.import_tasks: add_hosts.yml
  vars:
    __muster_which: listed
