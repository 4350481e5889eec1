---
- name: Build the control plane
  ansible.builtin.import_playbook: internal/control_plane.yml

- name: Prove the network, and apply the add-ons
  ansible.builtin.import_playbook: internal/finish_cluster.yml
