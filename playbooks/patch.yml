---
# Installs package updates and reboots, on the control plane and then on each pool.
- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: patch

- name: Take the control plane's hosts one at a time, if muster_cluster declares one
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Give each host that needs it a turn
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: round

- name: Take the pools, each within its budget
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: patch
