---
# Internal: the site playbook runs this before it builds a cluster. It changes nothing, and reports without failing.
- name: Find out whether the host can run a kubelet
  muster.kube.internal_node_kubelet:
    step: foresee
  become: true
