---
- name: Install containerd, CNI plugins, images and the kubelet
  muster.kube.internal_node_kubelet:
    step: host
  become: true
  register: __kubelet_host

- name: Label and taint the Node, and approve its serving certificate
  muster.kube.internal_node_kubelet:
    step: node
  when: __kubelet_host is reachable
