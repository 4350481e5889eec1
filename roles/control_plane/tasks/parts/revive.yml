---
- name: Renew the certificates that are due, and start the kubelets and etcd
  muster.kube.internal_node_control_plane:
    step: revive
  become: true

- name: Bring the servers back, one host at a time
  muster.kube.internal_node_control_plane:
    step: change
  become: true
  throttle: 1
