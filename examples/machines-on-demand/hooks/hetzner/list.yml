---
- name: Find the servers that bear the pool's tags
  hetzner.hcloud.server_info:
    label_selector: "{{ muster_step.tags.items() | map('join', '=') | join(',') }}"
  register: found

- name: Say how to reach them
  ansible.builtin.set_fact:
    muster_machines: >-
      {%- set machines = {} -%}
      {%- for server in found.hcloud_server_info -%}
      {%- set _ = machines.update({server.name: {'ansible_host': server.ipv4_address, 'ansible_user': 'root'}}) -%}
      {%- endfor -%}
      {{ machines }}
