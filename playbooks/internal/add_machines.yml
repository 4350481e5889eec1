---
- name: Prepare the inventory, if a pool creates its machines
  hosts: "{{ query('muster.kube.internal_run', 'hosts_if', 'to_add') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Add the hosts that the hooks are to run for
      ansible.builtin.import_role:
        name: muster.kube.internal_phases
        tasks_from: add_hosts
      vars:
        __muster_which: planned
