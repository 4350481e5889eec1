---
# A play on localhost alone would be skipped in silence under --limit.
- name: Jobs
  hosts: localhost:all
  gather_facts: false
  become: false
  any_errors_fatal: true
  tasks:
    - name: Run the declared jobs that have not succeeded yet
      muster.kube.internal_job_declared:
      run_once: true  # noqa: run-once[task]
      delegate_to: localhost
      vars:
        ansible_connection: local
        ansible_become: false
