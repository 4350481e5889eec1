---
# A pool's hosts have the same loop item, so Ansible runs each of the hook's tasks for all of them at once.
- name: Create the wave's machines side by side
  block:
    - name: "{{ __muster_task.title }}"
      ansible.builtin.include_tasks:
        file: "{{ __muster_hook.file }}"
        apply:
          timeout: "{{ __muster_hook.timeout }}"
          delegate_to: localhost
      loop: "{{ query('muster.kube.internal_run', 'hook', 'create') }}"
      loop_control:
        loop_var: __muster_hook
        label: create
      vars:
        muster_step: "{{ lookup('muster.kube.internal_run', 'muster_step', 'create') }}"

    - name: Take the variables that the hook has set
      muster.kube.internal_machines:
        step: created
  rescue:
    - name: Note why the hook failed
      muster.kube.internal_pool_wave:
        step: note_failure
        task: create

- name: Give the hosts those variables
  ansible.builtin.import_tasks: add_hosts.yml
  vars:
    __muster_which: created
