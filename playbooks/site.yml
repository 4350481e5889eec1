---
- name: Make the pools, with room for the jobs
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: site

- name: Run the jobs
  ansible.builtin.import_playbook: jobs.yml
