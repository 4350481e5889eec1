---
- name: Start a container as the machine
  muster.kube.internal_lab:
    lab: "{{ lookup('ansible.builtin.file', lab_description) | from_json }}"
    step: create
    muster_step: "{{ muster_step }}"
  become: "{{ lookup('ansible.builtin.pipe', 'id -u') != '0' }}"
  register: found

- name: Say how to reach it
  ansible.builtin.set_fact:
    muster_machine: "{{ found.machines[muster_step.node] }}"
