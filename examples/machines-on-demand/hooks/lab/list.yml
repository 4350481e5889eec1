---
- name: Find the containers that bear the pool's tags
  muster.kube.internal_lab:
    lab: "{{ lookup('ansible.builtin.file', lab_description) | from_json }}"
    step: list
    muster_step: "{{ muster_step }}"
  become: "{{ lookup('ansible.builtin.pipe', 'id -u') != '0' }}"
  register: found

- name: Say how to reach them
  ansible.builtin.set_fact:
    muster_machines: "{{ found.machines }}"
