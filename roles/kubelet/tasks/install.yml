---
- name: Install the packages that the host lacks
  muster.kube.internal_node_patch:
    step: install
    packages: "{{ __kubelet_plan.packages }}"
  become: true

- name: Change the host and its Node
  ansible.builtin.import_tasks: change.yml
