---
- name: Check the inventory
  hosts: localhost:all  # --limit may hide localhost. No host is contacted.
  gather_facts: false
  strategy: linear
  tasks:
    - name: Find every mistake that can be found with no host and no cluster
      muster.kube.validate:
      run_once: true  # noqa: run-once[task]
