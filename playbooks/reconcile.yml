---
# For a timer. It takes no working host away and rolls out no change, so a stale inventory reverts nothing.
- name: Check the cluster
  ansible.builtin.import_playbook: internal/declare_cluster.yml
  vars:
    __muster_playbook: reconcile

- name: Heal the control plane and back it up, if muster_cluster asks for that
  hosts: "{{ query('muster.kube.internal_run', 'cluster_hosts', 'candidates') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Heal the control plane, and go on to the pools whatever becomes of that
      block:
        - name: Heal it, renew its certificates, and take a backup that is due
          ansible.builtin.import_role:
            name: muster.kube.control_plane
            tasks_from: round
      rescue:
        - name: Note the failure for the end of the run
          muster.kube.internal_cluster_step:
            step: note_failure
          run_once: true  # noqa: run-once[task]

- name: Heal, autoscale, approve renewals and clean up
  ansible.builtin.import_playbook: pools.yml
  vars:
    __muster_playbook: reconcile

- name: Finish the run
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Fail if the control plane has failed
      muster.kube.internal_cluster_step:
        step: report
      run_once: true  # noqa: run-once[task]
