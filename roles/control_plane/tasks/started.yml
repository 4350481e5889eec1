---
# Internal: an entry point for the table of phases.
- name: Wait for the kubelet as any node does
  ansible.builtin.import_role:
    name: muster.kube.kubelet
    tasks_from: started
    rolespec_validate: false

- name: Lock the host again, and wait for its static pods
  muster.kube.internal_node_turn:
    step: started
  become: true
