---
- name: Build the control plane
  ansible.builtin.import_playbook: internal/control_plane.yml
  vars:
    __muster_playbook: site

- name: Make the pools, with room for the jobs
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: site

- name: Prove the network, and apply the add-ons
  ansible.builtin.import_playbook: internal/finish_cluster.yml

- name: Run the jobs
  ansible.builtin.import_playbook: jobs.yml
