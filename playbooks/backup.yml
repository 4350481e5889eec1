---
- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: backup

- name: Back the cluster up
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Take a backup from one host
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: round
