---
- name: Add the machines to the inventory
  ansible.builtin.add_host: "{{ __muster_host }}"  # noqa: args[module]
  loop: "{{ query('muster.kube.internal_run', 'hosts_to_add', __muster_which) }}"
  loop_control:
    loop_var: __muster_host
  changed_when: false
  no_log: true  # their variables may hold a password
