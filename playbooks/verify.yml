---
# Runs the checks on every node. The controller's steps are in plays over "localhost:all" because --limit may hide localhost.
- name: Find the machines that pools have created
  ansible.builtin.import_playbook: internal/find_machines.yml
  vars:
    __muster_playbook: verify

- name: Find the nodes
  hosts: "{{ query('muster.kube.internal_run', 'everyone') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Choose the hosts, and what their test pods must reach
      muster.kube.internal_verify_step:
        step: begin
      run_once: true  # noqa: run-once[task]

- name: Check the nodes
  hosts: "{{ query('muster.kube.internal_run', 'hosts_to_verify') }}"
  gather_facts: false
  tasks:
    - name: Start a test pod, and see what it reaches
      muster.kube.internal_node_kubelet:
        step: verify_alone
      become: true

- name: Report
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show each node's checks, and fail if one has failed
      muster.kube.internal_verify_step:
        step: finish
      run_once: true  # noqa: run-once[task]
