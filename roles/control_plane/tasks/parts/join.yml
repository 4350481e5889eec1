---
- name: Add new hosts to etcd, one at a time
  muster.kube.internal_node_control_plane:
    step: join
  become: true
  throttle: 1

- name: Start the API server, the controller manager and the scheduler on new hosts
  muster.kube.internal_node_control_plane:
    step: serve
  become: true
