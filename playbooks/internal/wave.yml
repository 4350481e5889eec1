---
# Each batch of this play is one wave. Its tasks come from the table in plugins/module_utils/_run/waves/phases.py:
# stage, admit, drain, work, verify, uncordon, observe and confirm, with the user's hooks between them.
- name: "{{ __muster_title | default('Roll the pools, if they need it') }}"
  hosts: "{{ query('muster.kube.internal_run', 'hosts', __muster_round | default(0)) }}"
  serial: "{{ query('muster.kube.internal_run', 'sizes', __muster_round | default(0)) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: false
  # A host that is lost must stay in the play, or nothing would be left to undo its cordon and let go of the lock.
  ignore_unreachable: true
  tasks:
    - name: Start the next wave
      muster.kube.internal_pool_wave:
        step: start
        round: "{{ __muster_round }}"
      run_once: true  # noqa: run-once[task]

    - name: Go through the table of phases
      ansible.builtin.import_role:
        name: muster.kube.internal_phases

    - name: End the wave, unless a node has failed
      ansible.builtin.meta: end_batch
      when: not lookup('muster.kube.internal_run', 'went_wrong')

    - name: Undo what has failed, and stop
      ansible.builtin.import_role:
        name: muster.kube.internal_phases
        tasks_from: recover
