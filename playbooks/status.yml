---
- name: Show the status
  hosts: localhost:all  # --limit may hide localhost. No host is contacted.
  gather_facts: false
  strategy: linear
  tasks:
    - name: The pools, nodes and jobs are shown
      muster.kube.internal_pool_step:
        step: status
      run_once: true  # noqa: run-once[task]
