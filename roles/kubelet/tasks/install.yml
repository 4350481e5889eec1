---
- name: Install the container runtime's package and the kubelet's tools
  ansible.builtin.package:
    name: "{{ __kubelet_plan.packages }}"
    update_cache: true
  become: true

- name: Change the host and its Node
  ansible.builtin.import_tasks: change.yml
