---
- name: Remove the machine's container
  muster.kube.internal_lab:
    lab: "{{ lookup('ansible.builtin.file', lab_description) | from_json }}"
    step: destroy
    muster_step: "{{ muster_step }}"
  become: "{{ lookup('ansible.builtin.pipe', 'id -u') != '0' }}"
