---
# Internal: a pool runs this after each change.
- name: Start a test pod, and see that it gets an address
  muster.kube.internal_node_kubelet:
    step: verify
  become: true
