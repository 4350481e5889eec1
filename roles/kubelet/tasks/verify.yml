---
# Internal: a pool runs this after each change.
- name: Start a test pod, and see what it reaches
  muster.kube.internal_node_kubelet:
    step: verify
  become: true
