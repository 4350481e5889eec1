---
- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: restore

- name: Look at the control plane's hosts and the nodes
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'everyone') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Look at the hosts
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: look

- name: Plan the restore
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Refuse what must be refused, while nothing has stopped
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: plan

- name: Point the nodes at the hosts of the restored cluster
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'nodes') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Take the lost hosts out of each node's proxy
      muster.kube.internal_node_recovery:
        step: repoint
      become: true
      any_errors_fatal: true

- name: Restore the control plane
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'restoring') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Stop it, and start it again from the backup
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: change

- name: Restart the kubelets
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'nodes') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Restart the container runtime and the kubelet
      muster.kube.internal_node_recovery:
        step: restart
      become: true
      any_errors_fatal: true

- name: Finish the restore
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'restoring') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Note on each host that the restore is whole
      muster.kube.internal_node_recovery:
        step: restored
      become: true
      any_errors_fatal: true

    - name: See to all that is left, as muster.kube.cluster would
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: build

- name: Prove the network, and apply the add-ons
  ansible.builtin.import_playbook: internal/finish_cluster.yml
