---
- name: Show the status
  hosts: localhost:all  # --limit may hide localhost. No host is contacted.
  gather_facts: false
  strategy: linear
  tasks:
    - name: Show the pools, nodes and jobs
      muster.kube.internal_pool_step:
        step: status
      run_once: true  # noqa: run-once[task]
