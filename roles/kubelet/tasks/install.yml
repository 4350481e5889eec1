---
- name: The runtime's package and the kubelet's tools are installed
  ansible.builtin.package:
    name: "{{ __kubelet_plan.packages }}"
    update_cache: true
  become: true

- name: The rest is as planned
  ansible.builtin.import_tasks: change.yml
