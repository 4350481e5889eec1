---
# Internal: a pool runs this before it drains the node.
- name: Copy the new binaries and images to the host
  muster.kube.internal_node_kubelet:
    step: stage
  become: true
