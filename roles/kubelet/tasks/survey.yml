---
# Internal: the pools playbook plans from this. It changes nothing, and reports a bad or unreachable host without failing.
- name: Find out what the host needs
  muster.kube.internal_node_kubelet:
    step: survey
  become: true
