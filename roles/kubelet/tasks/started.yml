---
# Internal: after work that may have rebooted the host.
- name: Wait for the kubelet, if the host has rebooted
  muster.kube.internal_node_patch:
    step: started
  become: true
