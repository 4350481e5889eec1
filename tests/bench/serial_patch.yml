---
# What people write for patch day.
- name: Patch the nodes one by one
  hosts: workers
  serial: 1
  gather_facts: false
  tasks:
    - name: Drain the node
      ansible.builtin.command: "{{ kubectl }} drain {{ inventory_hostname }} --ignore-daemonsets --delete-emptydir-data"
      delegate_to: localhost
      changed_when: true

    - name: Install the updates
      ansible.builtin.apt:
        update_cache: true
        upgrade: safe

    - name: Look for a request to reboot
      ansible.builtin.stat:
        path: /run/reboot-required
      register: request

    - name: Reboot
      ansible.builtin.reboot:
      when: request.stat.exists

    - name: Uncordon the node
      ansible.builtin.command: "{{ kubectl }} uncordon {{ inventory_hostname }}"
      delegate_to: localhost
      changed_when: true
