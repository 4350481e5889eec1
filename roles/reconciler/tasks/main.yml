---
- name: Check the variables, and that the host is in no pool
  muster.kube.internal_pool_timer:
  register: __reconciler

- name: Install or remove the timer
  ansible.builtin.include_tasks: "{{ 'present' if __reconciler.present else 'absent' }}.yml"
