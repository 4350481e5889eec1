---
- name: Take a backup, and check that it can be restored
  muster.kube.internal_node_recovery:
    step: back_up
  become: true
