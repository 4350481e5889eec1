---
- name: Check the cluster
  ansible.builtin.import_playbook: declare_cluster.yml

- name: Check the pools' machines, if the cluster is still to be built
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'first_workers') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Look at each machine
      ansible.builtin.import_role:
        name: muster.kube.kubelet
        tasks_from: foresee
      vars:
        __kubelet_pool: "{{ lookup('muster.kube.internal_run', 'survey_settings') }}"

    - name: See that enough machines can run a kubelet
      muster.kube.internal_cluster_step:
        step: first_workers
      run_once: true  # noqa: run-once[task]
      any_errors_fatal: true

- name: Try the network between the hosts, if the cluster is still to be built
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'paths') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Try the paths
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: paths

- name: Build the control plane, if one is declared
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Build the control plane
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: build
