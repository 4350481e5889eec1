---
# One module run decides everything, so a host with nothing to change costs only this task.
- name: Check the variables and the host, and work out what must change
  muster.kube.internal_node_kubelet:
    step: preflight
  become: true
  register: __kubelet_plan

- name: Change the host and its Node, if they need it
  # A blank host has no package index to check against, so check mode only lists what would be installed.
  ansible.builtin.include_tasks: "{{ 'install' if __kubelet_plan.packages and not ansible_check_mode else 'change' }}.yml"
  when: __kubelet_plan.change | default("none") != "none"
