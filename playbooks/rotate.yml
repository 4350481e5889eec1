---
# The control plane and the pools take turns. A rerun passes over what is done.
- name: Find the machines that pools have created
  ansible.builtin.import_playbook: internal/find_machines.yml
  vars:
    __muster_playbook: rotate

- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: rotate

- name: Have the control plane trust the new keys
  ansible.builtin.import_playbook: internal/rotate_hosts.yml

- name: Have the pools trust the new CA
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: rotate

- name: Move the control plane and the pods to the new keys
  ansible.builtin.import_playbook: internal/rotate_hosts.yml

- name: Give the pools' nodes new certificates
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: rotate

- name: Drop the old keys on the control plane
  ansible.builtin.import_playbook: internal/rotate_hosts.yml

- name: Drop the old CA on the pools
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: rotate

- name: End the rotation
  ansible.builtin.import_playbook: internal/rotate_hosts.yml

- name: Finish the run
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'controller') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Fail if the rotation has not ended
      muster.kube.internal_cluster_step:
        step: rotated
