---
# For a timer. It reads the pools from the cluster and not from muster_pools, so a stale inventory reverts nothing.
- name: Heal, autoscale, approve renewals and clean up
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: reconcile
