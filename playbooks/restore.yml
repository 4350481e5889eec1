---
- name: Find the machines that pools have created
  ansible.builtin.import_playbook: internal/find_machines.yml
  vars:
    __muster_playbook: restore

- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: restore

- name: Choose the backup, if it may be one of the hosts' own
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'with_snapshots') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Find the backup
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: choose_backup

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
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'workers') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Take the lost hosts out of each node's proxy
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: steps
      vars:
        __control_plane_play: workers_first

- name: Restore the control plane
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Stop it, and start it again from the backup
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: execute
      when: not ansible_check_mode

- name: Restart the kubelets
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'workers') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Restart the container runtime and the kubelet
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: steps
      vars:
        __control_plane_play: workers_after

- name: Finish the restore
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Note on each host that the restore is whole
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: steps
      vars:
        __control_plane_play: last

    - name: Do all that is left, as muster.kube.cluster would
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: round

- name: Give the pools' nodes the backup's CA, if that was rotated since
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: restore

- name: Prove the network, and apply the add-ons
  ansible.builtin.import_playbook: internal/finish_cluster.yml
