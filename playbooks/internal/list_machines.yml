---
- name: Add a host for each pool's list hook
  ansible.builtin.import_playbook: add_machines.yml

- name: List the machines that the pools have created, if any do
  hosts: "{{ query('muster.kube.internal_run', 'hosts_to_list') }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: false
  ignore_unreachable: true
  tasks:
    - name: Run the list hooks
      ansible.builtin.import_role:
        name: muster.kube.internal_phases
        tasks_from: list
