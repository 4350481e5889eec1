---
# For a playbook that visits the nodes before it plans any pool. The next play's `hosts` must be the lookup's `everyone`.
- name: Find the pools that create their machines
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Choose the list hooks to run
      muster.kube.internal_machines:
        step: find
        playbook: "{{ __muster_playbook }}"
      run_once: true  # noqa: run-once[task]

- name: List their machines
  ansible.builtin.import_playbook: list_machines.yml
