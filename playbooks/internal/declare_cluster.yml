---
# The controller's steps run once, in a play over "localhost:all" because --limit may hide localhost.
- name: Check the cluster
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the declared cluster, if there is one
      muster.kube.internal_cluster_step:
        step: declare
        playbook: "{{ __muster_playbook | default('cluster') }}"
      run_once: true  # noqa: run-once[task]
