---
- name: Look at the control plane's hosts and the nodes
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'to_rotate') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Look at the hosts
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: look

- name: Take the rotation as far as the nodes allow
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'rotating') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Take the control plane through the next stages
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: round
