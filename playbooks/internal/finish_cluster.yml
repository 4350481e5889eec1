---
- name: Wait for the declared cluster's nodes
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'controller') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Wait for the nodes
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: await_nodes

- name: Prove the declared cluster's network, and apply its add-ons
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'unproven') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Prove the network, and apply the add-ons
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: finish
