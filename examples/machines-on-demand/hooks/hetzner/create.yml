---
- name: Create the server
  hetzner.hcloud.server:
    name: "{{ muster_step.node }}"
    location: "{{ muster_step.zone }}"
    server_type: "{{ muster_step.machine.type }}"
    image: "{{ muster_step.machine.image }}"
    ssh_keys: "{{ muster_step.machine.ssh_keys }}"
    labels: "{{ muster_step.tags }}"

- name: Find its address
  ansible.builtin.import_tasks: list.yml

- name: Say how to reach it
  ansible.builtin.set_fact:
    muster_machine: "{{ muster_machines[muster_step.node] }}"
