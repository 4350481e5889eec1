---
- name: Check the cluster
  ansible.builtin.import_playbook: declare_cluster.yml

- name: Build the control plane, if one is declared
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Build the control plane
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: build
