---
# The module reads only the API's first page, so give the pool a project with at most 50 Instances in a zone.
- name: Find the Instances in the pool's zones
  community.general.scaleway_server_info:
    region: "{{ zone[3:] | replace('-', '') }}"
    api_token: "{{ lookup('ansible.builtin.env', 'SCW_SECRET_KEY') }}"
  loop: "{{ muster_step.zones }}"
  loop_control:
    loop_var: zone
  register: found

- name: Keep those that bear the pool's tags
  ansible.builtin.set_fact:
    servers: >-
      {{ found.results | map(attribute='scaleway_server_info') | flatten
         | selectattr('tags', 'superset', muster_step.tags.items() | map('join', '=') | list) }}

- name: Say how to reach them
  ansible.builtin.set_fact:
    muster_machines: >-
      {%- set machines = {} -%}
      {%- for each in servers -%}
      {%- set _ = machines.update({each.name: {'ansible_host': each.public_ip.address | default(none), 'ansible_user': 'root'}}) -%}
      {%- endfor -%}
      {{ machines }}
