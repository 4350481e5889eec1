---
# Internal: an entry point for the table of phases.
- name: See that the others can still do without the host
  muster.kube.internal_node_turn:
    step: before_reboot
  become: true

- name: Reboot as any node does
  ansible.builtin.import_role:
    name: muster.kube.kubelet
    tasks_from: reboot
    rolespec_validate: false
