---
- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: status

- name: Show the control plane, if one is declared
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Look at its hosts
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: look

    - name: Fetch a credential for this run alone, if there is no kubeconfig
      muster.kube.internal_node_control_plane:
        step: connect
      become: true

    - name: Show the control plane and its certificates
      muster.kube.internal_cluster_step:
        step: show
      run_once: true  # noqa: run-once[task]

- name: Collect the hosts' logs, if muster_report asks for a bug report
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'collect') }}"
  gather_facts: false
  tasks:
    - name: Collect the logs and the manifests
      muster.kube.internal_node_kubelet:
        step: collect
      become: true

- name: Show the status
  hosts: localhost:all  # --limit may hide localhost. No host is contacted.
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show the pools, nodes and jobs
      muster.kube.internal_pool_step:
        step: status
      run_once: true  # noqa: run-once[task]
