---
- name: Stop the VM, and delete it
  community.proxmox.proxmox_kvm:
    name: "{{ muster_step.node }}"
    state: absent
    force: true
    timeout: 300
