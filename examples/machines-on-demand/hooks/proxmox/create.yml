---
- name: See whether the VM exists
  community.proxmox.proxmox_vm_info:
    name: "{{ muster_step.node }}"
    type: qemu
  register: earlier

- name: Clone the template
  community.proxmox.proxmox_kvm:
    name: "{{ muster_step.node }}"
    clone: "{{ muster_step.machine.template }}"
    node: "{{ muster_step.machine.template_node }}"
    target: "{{ muster_step.zone }}"
    timeout: 600
  throttle: 1  # or two clones would ask for the same id
  when: not earlier.proxmox_vms

- name: Give it its size and the pool's tags
  community.proxmox.proxmox_kvm:
    name: "{{ muster_step.node }}"
    node: "{{ muster_step.zone }}"
    cores: "{{ muster_step.machine.cores }}"
    memory: "{{ muster_step.machine.memory }}"
    tags: "{{ muster_step.tags.items() | map('join', '.') | map('lower') }}"
    update: true

- name: Start it
  community.proxmox.proxmox_kvm:
    name: "{{ muster_step.node }}"
    state: started

- name: Wait until its agent has an address
  community.proxmox.proxmox_vm_info:
    name: "{{ muster_step.node }}"
    type: qemu
    config: current
    network: true
  register: started
  until: started.proxmox_vms[0].network[1]['ip-addresses'] | default([]) | selectattr('ip-address-type', '==', 'ipv4') | length > 0
  retries: 60

- name: Find its address
  ansible.builtin.import_tasks: list.yml

- name: Say how to reach it
  ansible.builtin.set_fact:
    muster_machine: "{{ muster_machines[muster_step.node] }}"
