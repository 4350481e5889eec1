---
- name: Find all VMs
  community.proxmox.proxmox_vm_info:
    type: qemu
  register: everything

# The module fails on a running VM that has no agent, so it is asked only about the pool's.
- name: Ask those that bear the pool's tags for their addresses
  community.proxmox.proxmox_vm_info:
    vmid: "{{ vm.vmid }}"
    config: current
    network: true
  loop: "{{ everything.proxmox_vms | selectattr('tags', 'defined') }}"
  loop_control:
    loop_var: vm
    label: "{{ vm.name }}"
  when: vm.tags.split(';') is superset(muster_step.tags.items() | map('join', '.') | map('lower') | list)
  register: found

# The interface after the loopback is the VM's own.
- name: Say how to reach them
  ansible.builtin.set_fact:
    muster_machines: >-
      {%- set machines = {} -%}
      {%- for each in found.results | map(attribute='proxmox_vms', default=[]) | flatten -%}
      {%- set own = each.network[1]['ip-addresses'] | default([]) | selectattr('ip-address-type', '==', 'ipv4') -%}
      {%- set _ = machines.update({each.name: {'ansible_host': own | map(attribute='ip-address') | first | default(none)}}) -%}
      {%- endfor -%}
      {{ machines }}
