---
# The controller's steps run once, in a play over "localhost:all" because --limit may hide localhost.
- name: Check the cluster
  hosts: "{{ query('muster.kube.internal_run', 'everyone') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the declared cluster, if there is one
      muster.kube.internal_cluster_step:
        step: declare
        playbook: "{{ __muster_playbook | default('cluster') }}"
      run_once: true  # noqa: run-once[task]

- name: Find the control plane's members, if the API does not answer
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'without_api') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Look at the candidates
      ansible.builtin.import_role:
        name: muster.kube.control_plane
        tasks_from: look

    - name: Note the members that control_plane.machines leaves out
      muster.kube.internal_cluster_step:
        step: former
      run_once: true  # noqa: run-once[task]
      any_errors_fatal: true
