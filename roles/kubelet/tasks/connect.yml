---
# Internal: a pool runs this after the create hook.
- name: Wait until the host can be reached
  ansible.builtin.wait_for_connection:
    timeout: "{{ __kubelet_pool.power_timeout }}"
