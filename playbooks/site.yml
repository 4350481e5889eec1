---
- name: Build the control plane
  ansible.builtin.import_playbook: internal/control_plane.yml
  vars:
    __muster_playbook: site

- name: Make the pools, with room for the jobs
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: site

- name: Replace the control-plane hosts that had to wait for the nodes' proxies, if any
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'after_pools') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Go on with the control plane
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: round

- name: Prove the network, and apply the add-ons
  ansible.builtin.import_playbook: internal/finish_cluster.yml

- name: Run the jobs
  ansible.builtin.import_playbook: jobs.yml
