---
- name: Create the Instance, and start it
  community.general.scaleway_compute:
    name: "{{ muster_step.node }}"
    region: "{{ muster_step.zone[3:] | replace('-', '') }}"
    project: "{{ muster_step.machine.project_id }}"
    commercial_type: "{{ muster_step.machine.node_type }}"
    image: "{{ muster_step.machine.images[muster_step.zone] }}"
    security_group: "{{ muster_step.machine.security_group_id | default(omit) }}"
    tags: "{{ muster_step.tags.items() | map('join', '=') + muster_step.machine.tags | default([]) }}"
    public_ip: dynamic
    state: running
    wait: true
    api_token: "{{ lookup('ansible.builtin.env', 'SCW_SECRET_KEY') }}"

- name: Find its address
  ansible.builtin.import_tasks: list.yml

- name: Say how to reach it
  ansible.builtin.set_fact:
    muster_machine: "{{ muster_machines[muster_step.node] }}"
