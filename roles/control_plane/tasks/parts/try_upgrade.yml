---
- name: Bring the upgrade's images, and try the servers' flags on them
  muster.kube.internal_node_control_plane:
    step: images
  become: true
