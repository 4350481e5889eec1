---
# Internal: a pool runs this after the power_on hook.
- name: Wait until the host can be reached
  ansible.builtin.wait_for_connection:
    timeout: "{{ __kubelet_pool.power_timeout }}"

- name: Survey the host
  ansible.builtin.import_tasks: survey.yml
