---
- name: Adopt the hosts that kubeadm made
  muster.kube.internal_node_control_plane:
    step: adopt
  become: true
