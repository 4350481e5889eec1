---
- name: Delete the server
  hetzner.hcloud.server:
    name: "{{ muster_step.node }}"
    state: absent
