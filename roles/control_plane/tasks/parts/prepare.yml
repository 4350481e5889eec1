---
- name: Install the packages that the host lacks
  muster.kube.internal_node_patch:
    step: install
    packages: "{{ __control_plane_host.packages }}"
  become: true
  when: __control_plane_host.packages | length > 0

- name: Make the cluster's keys, or fetch them for new hosts
  muster.kube.internal_node_control_plane:
    step: keys
  become: true

- name: Give new hosts their certificates, containerd, images and kubelet
  muster.kube.internal_node_control_plane:
    step: prepare
  become: true

- name: Start etcd, in a new cluster
  muster.kube.internal_node_control_plane:
    step: first
  become: true
