---
# Internal: the first thing that autohealing tries.
- name: Restart the container runtime and the kubelet
  muster.kube.internal_node_kubelet:
    step: restart
  become: true
