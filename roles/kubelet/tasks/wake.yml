---
# Internal: a pool runs this after the power_on hook.
- name: Wait for the host
  ansible.builtin.import_tasks: connect.yml

- name: Survey the host
  ansible.builtin.import_tasks: survey.yml
