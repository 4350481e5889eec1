---
# Internal: a patch runs this before it drains the node.
- name: Download the updates
  muster.kube.internal_node_patch:
    step: download
  become: true
