---
- name: The files, images and services are as wanted, and healthy
  muster.kube.internal_node_kubelet:
    step: host
  become: true
  register: __kubelet_host

- name: The Node's labels, taints and serving certificate are as wanted
  muster.kube.internal_node_kubelet:
    step: node
  when: __kubelet_host is reachable
